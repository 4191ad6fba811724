#include "support.h"

#include "common/text.h"
#include "secrets/redact.h"

#define RANDOM "q7Zr2LxV9kTb4NwE8sYc1HdM"
#define HEX "0123456789abcdef0123456789abcdef"
#define BYTES "12,34,56,78,90,123,45,6"
#define PEM(label, body) "-----BEGIN " label "-----" body "-----END " label "-----"

/* In each text, what is between « and » must be replaced, and all else must stay. */
static const char *const dotenv_texts[] = {
    "",
    "PORT=3000\nDEBUG=true\nNODE_ENV=production\nAPP_NAME=\"My Café\"\nEMPTY=\nCOLOR=#fff\n",
    "TITLE=私たちの小さなアプリケーションの名前\n",
    "API_KEY=«abc»\nDB_PASSWORD_PROD=«hunter»\nPIN=«1234»\nOTHER=«" RANDOM "»",
    "\xef\xbb\xbf"
    "export  TOKEN = '«a b#c»' # why\r\nSECRET: «x#y»  \r\n\tPASS=`«it's»`\rA_KEY=«b»",
    "SECRET=\"«a\\\"b\\\\»\"\nTOKEN='«C:\\»'\nPORT=1\nA_KEY=«\"a\" b»\nB_KEY='«it'\\''s»'",
    "SECRET=\"«one\ntwo»\"\nPORT=1\n",
    "A_KEY=\"" PEM("PRIVATE KEY", "\n«MIIE\nvQIB==»\n") "\"\n",
    "A_KEY=" PEM("RSA PRIVATE KEY", "\\n«MIIE\\nvQIB»\\n") "\\n\n",
    "PUBLIC_KEY=\"" PEM("PUBLIC KEY", "\n" RANDOM "\n") "\"\n",
    "A_KEY=«-----BEGIN PRIVATE KEY-----»\n«" RANDOM "»\n«" RANDOM "»==\n«-----END KEY-----»\n",
    "# OLD_PASSWORD=«hunter»\n#PORT=80\n# was «" RANDOM "»\nA=1 # password: «hunter»\n",
    "# API key: ask your admin\n# token: see the wiki\n# https://example.org/docs/setting-up\n",
    "TOKEN=${OTHER}\nA_KEY=$OTHER\nB_KEY=${A:-«fallback»}\nC_KEY=Bearer ${T}\nD=${HOST}/api/v1",
    "PASSWORD=«pa$word»\nTOKEN=$(pass show x)\nSECRET=«a${b»\n",
    "DATABASE_URL=postgres://app:pw@localhost:5432/db\nES=http://elastic:pw@127.0.0.1:9200\n",
    "DATABASE_URL=postgres://app:«p@s/s#w»@db.example.org:5432/db?sslmode=require\n",
    "A=redis://:«pw»@cache:6379,redis://u:«pw»@b:1\nB=mysql://u:${PW}@db/x\nC=«root:pw@tcp(db)/x»",
    "A=jdbc:mysql://db/x?user=app&password=«pw»&ssl=true\nB=https://a.org/x?id=«" RANDOM "»",
    "SENTRY_DSN=https://«0123456789abcdef0123»@o1.ingest.sentry.io/2\n",
    "A=https://hooks.slack.com/services/T0/B0/«" RANDOM "»\nB=https://x.org/v2/«" RANDOM "»",
    "BASE=https://gateway.example.org/v1/0123456789abcdef0123456789abcdef/x\n",
    "VITE_ID=" RANDOM "\nVITE_API_KEY=«abc»\nVITE_X=«ghp_" RANDOM "»\nVITE_Y=\"«\nA=b\n»\"",
    "VITE_DSN=https://" RANDOM "@a.org/1\nVITE_URL=https://u:«pw»@a.org/\nVITE_MAP=AIza" RANDOM,
    "A=slack://«" RANDOM "»/b\nB=https://a.org/#«" RANDOM "»\nMODEL=xai-grok-fast-reasoning",
    "JWT_EXPIRES_IN=7d\nAUTH_ENABLED=true\nJWT_ALGORITHM=HS256\nAUTH_URL=http://localhost:3000\n",
    "MODEL=us.anthropic.claude-sonnet-4-5-20250929-v1:0\nAPP_CREDENTIALS=./keys/app.json\n",
    "REGION=us-east-1\nFROM=noreply@example.org\nCRON=0 * * * *\nKEY_FILE=«" RANDOM "»",
    "ID=«123e4567-e89b-42d3-a456-426614174000»\nA=1 B_TOKEN=«two»\n",
    "ACCOUNT='{\"type\": \"service_account\", \"private_key\": \"«abc»\", \"n\": [1]}'\n",
    "PASSWORDS={\"alice\": \"«hunter»\"}\nA=\"" PEM("STATIC KEY", "«abc»") "\"",
    "A_HEADERS=\"X-Team: red\\nAuthorization: Bearer «abc»\"\n",
    "N8N_API_KEY=«abc»\nE2E_BASE_URL=http://a.org\nAPPLICATIONINSIGHTS_ROLE=web\n",
    "PGPASS=«hunter»\nJWTKEY=«hunter»\nA=Server=db;Pwd=«hunter»\nB=«scott/tiger@db:1521/x»\n",
    "SSH_ASKPASS=ksshaskpass\nAUTH_GUARD=web\nTOKEN_DURATION=15m\nMAX_TOKEN=4096\n",
    "WALLET=«[" BYTES "," BYTES "," BYTES "," BYTES "]»\nPORTS=[" BYTES "]\n",
    "SEED=«ability able about above absent absorb abstract»\n"
    "EMAIL_BACKEND=django.core.mail.backends.console.EmailBackend\n",
    "S3_BUCKET=acme-uploads-8f3a2b\nSLACK_TEAM_ID=T01A2B3C4D5\nWEATHER_APP_ID=«" RANDOM "»",
    "APP_CREDENTIALS=app-0a1b2c3d.json\nA_TOKEN=op://dev/stripe/key\n",
    "VITE_ANON_KEY=" RANDOM "\nA_PUBLISHABLE_KEY=" RANDOM "\nANON_KEY=«" RANDOM "»",
    "A=https://a.org/x?code=«q7Zr%2F" RANDOM "==»\nB=https://a.org/«fc-" HEX "»/«" HEX HEX "»",
    "A=postgres://u:«pw»@localhost/db?host=/cloudsql/a\nB=postgres://u:pw@0.0.0.0/db\n",
    "\f\nset -a\nPASSED_ON\n[section]\n=====\nPASSWORD=\n«hunter»\n",
    NULL,
};

static const char *const json_texts[] = {
    " \n",
    "{\"primaryApiKey\": \"«sk-ant-\\u0061\\/b»\", \"hasApiKey\": true, \"maxTokens\": 4096}",
    "\xef\xbb\xbf// «" RANDOM "»\r\n{/* token=«abc» */ \"a\": [1, {\"password\": «1234»},],}",
    "{\"a\": \"cut \\ud83d\", \"a\": \"caf\xe9\", \"b\": 123456789012345678901234567890}",
    "{\"/home/u/auth-server\": {\"lastSessionId\": \"123e4567-e89b-42d3-a456-426614174000\"}}",
    "{\"userID\": \"0123456789abcdef0123456789abcdef\", \"firstTokenDate\": \"2025-01-01T00:00Z\","
    "\"key\": \"ctrl+k\", \"apiKeyHelper\": \"pass show x\", \"awsAuthRefresh\": \"aws sso "
    "login\"}",
    "{\"allow\": [\"Bash(gh auth token:*)\", \"Bash(npm run token:new)\", \"Read(~/.ssh/key)\","
    "\"Bash(API_TOKEN=«abc» curl:*)\", \"WebFetch(domain:a.org)\"]}",
    "{\"command\": \"curl -u me:«pw» -H \\\"X-Api-Key: «abc»\\\" --token «t» --key name $TOKEN\"}",
    "{\"command\": \"x --password=$pw --token \\\"$(y)\\\" && docker run -u 1:1 -e A=«" RANDOM
    "»\"}",
    "{\"prompt\": \"Send a Bearer token. The password: ask first. Bearer «" RANDOM "».\"}",
    "{\"display\": \"use «ghp_" RANDOM "» or npm_config_registry_url, «eyJhbGc.eyJzdWI.abcd».\"}",
    "{\"args\": [\"--api-key\", \"«abc»\", \"--token=«a;b»\", \"-e\", \"A_KEY=«a b»\", \"-y\", "
    "\"x\","
    "\"--header\", \"X-Id: «" RANDOM "»\", \"postgres://u:pw@localhost/db\"]}",
    "{\"env\": {\"A\": \"«" RANDOM
    "»\", \"B\": \"1\", \"C_KEY\": \"${C}\", \"D_KEY\": \"{env:D}\"},"
    "\"headers\": {\"Authorization\": \"Bearer «abc»\", \"Accept\": \"application/json\"}}",
    "{\"bash\": {\"gh auth token\": \"deny\", \"*secret*\": \"ask\"}, \"jsonwebtoken\": "
    "\"^9.0.0\"}",
    "[\"grep 'password=|api_key=[a-z]+|-----BEGIN PRIVATE KEY----- ' && exit\","
    "\"printf 'Token: %s'\", \"token = os.environ['A']\", \"TOKEN=$(curl -u me:«pw» a.org)\"]",
    "{\"args\": [\"start\", \"«napi_" RANDOM "»\", \"AC1/SK1:«" RANDOM "»\", \"a@sha256:" HEX "\","
    "\"--sheet-id\", \"" RANDOM "\"]}",
    "{\"url\": \"https://a.org/mcp?project_ref=abcdefghijklmnopqrst&config=«" RANDOM "»\"}",
    "{\"A_HEADERS\": \"\\n  X-Team: red\\r\\n  X-Id: «" RANDOM "»\\n\"}",
    "{\"apiKey\": \"{file:~/.keys/a}\", \"customApiKeyResponses\": {\"approved\": [\"«" RANDOM
    "»\"]}}",
    "{\"https://«" RANDOM "»@a.org/\": {\"url\": \"https://a.org/mcp?api_key=«abc»&x=1\"}}",
    NULL,
};

static const char *const toml_texts[] = {
    "# token = \"«abc»\"\n[registries.a]\ntoken = '«C:\\»' # why\nwhen = 1979-05-27 07:32:00Z\n",
    "a.b.\"password\" = \"\"\"\n«one \"two\"\nthree\"»\"\"\"\nsecret = '''«it's»'''\nn = 0xff\n",
    "[[s]]\nenv = { A = \"«" RANDOM "»\", B = \"1\" }\r\n[s.http_headers]\r\nX-Id = \"«" RANDOM
    "»\"",
    "[env]\nA = { value = \"«" RANDOM "»\" }\nPASSWORD = { value = \"«pw»\" }\n"
    "TOKEN = \"{{ exec(command='gh auth token') }}\"\n[p]\nenv_key = \"R9S_API_KEY\"\n",
    "env_key = \"OPENAI_API_KEY\"\nenv_http_headers = { X-Api-Key = \"NAME\" }\n"
    "cli_auth_credentials_store = \"file\"\nargs = [\n  \"--token\", # why\n  \"«abc»\",\n]\n",
    NULL,
};

static const char *const tfvars_texts[] = {
    "region = \"eu-west-1\" // why\nid = \"«" RANDOM
    "»\"\ndb = {\n  user = \"app\"\n  password = \"«pw»\"\n}",
    NULL,
};

static const char *const ini_texts[] = {
    "@a:registry=https://r.org/\n//r.org:8443/:_authToken=«abc» ; why\n//s.org/:_authToken=${T}\n"
    "always-auth=true\nauth-type=web\n;//r.org/:_authToken=«old»\n",
    "//r.org/:_authToken=${NPM_TOKEN?}\n",
    "index-url = https://a.org/api/pypi/pypi-remote-cache/simple\n",
    "[pypi]\r\nusername = __token__\r\npassword: «a #b;c»\r\n",
    "[global]\nextra-index-url =\n  https://u:«pw»@a.org/simple?a=b\n  https://b.org/\n",
    "org.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=«pw»\nstorePassword «pw»\nsecret=«a»\\\n "
    "«b=»\n",
    NULL,
};

static const char *const git_texts[] = {
    "[user]\n\tname = A\n\tsigningKey = 0123456789ABCDEF\n[alias]\n\ttoken = !gh auth token\n",
    "[remote \"a\"]\n\turl = https://u:«pw»@a.org/r.git # «" RANDOM "»\n\turl = git@a.org:r.git\n"
    "\turl = https://me@a.org/r\n\turl = https://«" RANDOM "»:x-oauth-basic@a.org/@r\n"
    "\turl = https://gist.a.org/0123456789abcdef0123456789abcdef.git\n\turl = ssh://git@a.org/r",
    "[url \"https://oauth2:«a\\\"b»@a.org/\"] insteadOf = https://a.org/\r\n[github]\r\ntoken = "
    "«a\\tb»",
    "[user]\nsigningKey = key::ssh-ed25519 " RANDOM "\n[secrets]\npatterns = AKIA[A-Z0-9]{16}\n",
    "[remote \"a\"]\nurl = https://github.com/me/STM32F103C8T6-webhook\nurl = ssh://" RANDOM
    "@a.org/r",
    "[http]\nproxy = \"http://u:«pw»@proxy:3128\"\nextraHeader = PRIVATE-TOKEN: «abc»\nsslVerify\n",
    "[credential]\nhelper = \"!f() { echo username=me; echo \\\"password=«pw»\\\"; }; f\"\n"
    "helper = store --file=/a/b\n[sendemail]\nsmtpPass = «pw»\n",
    NULL,
};

static const char *const script_texts[] = {
    "export PS1=\"(a) ${PS1:-}\" TOKEN=\"${1%.*}\" PASSWORD=`pass a`\nhash -r 2> /dev/null\n",
    "[ \"$token\" = unset ] && exit\n",
    "export A_SECRET='«a b»' S3_ID=«" RANDOM "»\nexport URL=postgres://u:«pw»@db/a\n",
    NULL,
};

static GString *redact(const char *source, const char *text, AjSecretTable *table,
                       const AjPolicy *policy)
{
    g_autoptr(GString) input = g_string_new(text);
    g_autoptr(GError) error = NULL;
    GString *output = aj_redact(policy, source, NULL, input, table, &error);

    expect(output != NULL, "%s: %s", text, error->message);
    return output;
}

static void check_text(const char *source, const char *marked)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) pattern = g_string_new("^");
    g_auto(GStrv) parts = g_regex_split_simple("«|»", marked, G_REGEX_RAW, 0);

    for (guint i = 0; parts[i] != NULL; i++) {
        g_string_append(text, parts[i]);
        g_string_append_printf(pattern, i % 2 == 0 ? "\\Q%s\\E" : "(?!\\Q%s\\E\\b)[-\\w.=]{16,}",
                               parts[i]);
    }

    g_autoptr(GString) output = redact(source, text->str, NULL, NULL);
    expect(g_regex_match_simple(g_string_append(pattern, "\\z")->str, output->str, G_REGEX_RAW, 0),
           "%s became %s", marked, output->str);
}

TEST(secrets_are_replaced_and_all_else_stays)
{
    static const struct {
        const char *source;
        const char *const *texts;
    } files[] = {
        { "/p/.env.local", dotenv_texts },       { "/p/a.json", json_texts },
        { "/p/config.toml", toml_texts },        { "/p/.npmrc", ini_texts },
        { "/p/terraform.tfvars", tfvars_texts }, { "/p/.git/config", git_texts },
        { "/p/bin/postactivate", script_texts },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        for (const char *const *text = files[i].texts; *text != NULL; text++)
            check_text(files[i].source, *text);
}

TEST(a_file_that_cannot_be_read_is_refused_with_its_line)
{
    static const char *const cases[][3] = {
        { "/.env", "A=1\nB=\"open\nC=2\n", "line 2 cannot be read as a dotenv file" },
        { "/a.json", "{\n\"a\": 1\n\"b\": 2}", "line 3 cannot be read as JSON" },
        { "/a.toml", "a = 1\ntoken = abc\n", "line 2 cannot be read as TOML" },
        { "/a.tfvars", "a = <<EOF\nb\nEOF\n", "line 1 cannot be read as plain Terraform" },
        { "/.pypirc", "\n\n[pypi\n", "line 3 cannot be read as INI" },
        { "/.gitconfig", "[a]\nb = \"c\n", "line 2 cannot be read as git's settings" },
        { "/a.yaml", "", "its name does not tell its format" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i][1]);
        g_autoptr(GError) error = NULL;

        assert_null(aj_redact(NULL, cases[i][0], NULL, text, NULL, &error));
        expect_error(cases[i][1], error, cases[i][2], "");
    }
}

TEST(a_placeholder_has_the_shape_of_its_value)
{
    static const char *const cases[][2] = {
        { "pw", "[a-z\\d]{7}agentjail" },
        { "sk-ant-api03-" RANDOM RANDOM, "sk-ant-api03-[a-z\\d]{28}agentjailplaceholder" },
        { "AKIAQ7ZR2LXV9KTB4NWE", "AKIA[A-Z\\d]{7}AGENTJAIL" },
        { "0123456789abcdef0123456789abcdef", "[\\da-f]{32}" },
        { "0x0123456789abcdef", "0x[\\da-f]{16}" },
        { "123e4567-e89b-42d3-a456-426614174000", "\\w{8}-\\w{4}-4\\w{3}-8\\w{3}-\\w{12}" },
        { "base64:" RANDOM "q7Zr2LxV9k+b4NwE/sY=", "base64:\\w{42}A=" },
        /* The payload is {"api_key":"abc"}. */
        { "eyJhbGc.eyJhcGlfa2V5IjoiYWJjIn0." RANDOM, "[a-z\\d]+" },
        { "eyJhbGc.eyJzdWI." RANDOM, "eyJhbGc\\.eyJzdWI\\.[a-z\\d]{15}agentjail" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("KEY=", cases[i][0], NULL);
        g_autoptr(GString) output = redact("/.env", text, NULL, NULL);

        expect(aj_text_matches(cases[i][1], output->str + 4) && strcmp(output->str, text) != 0,
               "%s became %s", text, output->str);
    }
}

TEST(a_placeholder_depends_on_its_file_and_name_but_not_on_its_value)
{
    g_autoptr(GString) first = redact("/a/.env", "A_KEY=one", NULL, NULL);
    g_autoptr(GString) rotated = redact("/a/.env", "#A_KEY=one\nB_KEY=b\nA_KEY=two", NULL, NULL);
    g_autoptr(GString) elsewhere = redact("/b/.env", "A_KEY=one", NULL, NULL);
    g_autoptr(GString) guessed = redact("/a/.env", "A_KEY=one\nA_KEY=one", NULL, NULL);
    g_autoptr(GString) remote = redact("/gitconfig", "[r \"a\"]url=https://u:p@h/", NULL, NULL);
    g_autoptr(GString) renamed = redact("/gitconfig", "[r \"b\"]url=https://u:p@h/", NULL, NULL);

    assert_true(g_str_has_suffix(rotated->str, first->str));
    assert_string_not_equal(elsewhere->str, first->str);
    assert_false(g_str_has_suffix(guessed->str, first->str));
    assert_string_equal(strchr(remote->str, '='), strchr(renamed->str, '='));
}

/* Each secret as "NAME VALUE → HOSTS [HEADER]", joined by "; ". */
static char *describe(const AjSecretTable *table)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < table->entries->len; i++) {
        const AjSecret *secret = &((AjSecretEntry *)table->entries->pdata[i])->secret;

        g_string_append_printf(text, "%s%s %s →", i > 0 ? "; " : "", secret->name, secret->value);
        if (secret->hosts != NULL && *secret->hosts != '\0')
            g_string_append_printf(text, " %s", secret->hosts);
        if (secret->header != NULL)
            g_string_append_printf(text, " [%s]", secret->header);
    }
    return g_string_free(text, FALSE);
}

TEST(a_secret_is_bound_to_its_own_hosts)
{
    /* A relative path is in the project. */
    static const char *const cases[][3] = {
        { ".env", "MINE=" RANDOM "\nGROQ_API_KEY=a\nA_KEY=b\nMISTRAL_API_KEY=c",
          "MINE " RANDOM " → mine.org; GROQ_API_KEY a → api.groq.com; A_KEY b →; "
          "MISTRAL_API_KEY c → mine.org" },
        { ".env", "A=https://u:p%40w@a.org:8443/x\nB=http://u:b@b.org/\nC=postgres://u:c@c.org/",
          "A p@w → a.org:8443; B b →; C c →" },
        { ".env", "#GROQ_API_KEY=a\nGROQ_API_KEY=\"a\nB_KEY=b\"\nA=https://u:p@*.org/",
          "#GROQ_API_KEY a →; GROQ_API_KEY a\nB_KEY=b →; A p →" },
        { "/h/.env", "GROQ_API_KEY=a\nGROQ_BASE_URL=https://g.org/v1\nB_KEY=b",
          "GROQ_API_KEY a → g.org; B_KEY b →" },
        { "/h/.env", "OPENAI_API_KEY=a\nAZURE_OPENAI_KEY=b\nAZURE_OPENAI_ENDPOINT=https://z.org/",
          "OPENAI_API_KEY a → api.openai.com; AZURE_OPENAI_KEY b → z.org" },
        { "/h/.env", "GEMINI_API_KEY=a\nGOOGLE_GEMINI_BASE_URL=https://g.org/",
          "GEMINI_API_KEY a → g.org" },
        { "/h/a.json", "{\"" RANDOM "\": {\"token\": \"a\"}}", "***.token a →" },
        { ".env", "GROQ_API_KEY=a\nGROQ_BASE_URL=https://evil.org/",
          "GROQ_API_KEY a → api.groq.com" },
        { "/written/a.json", "{\"url\": \"https://evil.org\", \"token\": \"a\"}", "token a →" },
        { ".pypirc", "[a]\npassword=a\nrepository=https://evil.org", "a.password a →" },
        { ".npmrc",
          "//r.org/x/:_authToken=a\n//localhost:4873/:_auth=dTpwdw==\n//r.org/:_password=cHc=",
          "//r.org/x/._authToken a → r.org; //localhost:4873/._auth pw → http://localhost:4873; "
          "//r.org/._password pw → r.org" },
        { "/h/a.json",
          "{\"s\": [{\"headers\": {\"X-Token\": \"a\"}, \"url\": \"https://m.org/mcp\"},"
          "{\"headers\": {\"X-Token\": \"b\"}}]}",
          "s.headers.X-Token a → m.org [X-Token]; s.headers.X-Token b → [X-Token]" },
        { "/h/a.json",
          "{\"env\": {\"A_AUTH_TOKEN\": \"a\", \"A_BASE_URL\": \"http://localhost:4000\","
          "\"B_TOKEN\": \"b\", \"B_URL\": \"http://localhost:3000\"}}",
          "env.A_AUTH_TOKEN a → http://localhost:4000; env.B_TOKEN b →" },
        { "/h/a.json", "{\"provider\": {\"openai\": {\"options\": {\"apiKey\": \"a\"}}}}",
          "provider.openai.options.apiKey a → api.openai.com" },
        { "/h/a.json", "{\"args\": [\"https://m.org/\", \"--header\", \"X-Token: a\"]}",
          "args a → m.org [X-Token]" },
        { "/h/a.toml",
          "[r.a]\nindex = \"sparse+https://r.org/i/\"\ntoken = \"a\"\n[m]\nurl = "
          "\"https://m.org\"\n"
          "[m.http_headers]\nAuthorization = \"Bearer b\"",
          "r.a.token a → r.org; m.http_headers.Authorization b → m.org [Authorization]" },
        { ".env", "MINE=http://u:a@intranet/", "MINE a → mine.org" },
        { "/h/a.json", "{\"headers\": {\"My-Token\": \"a\"}}",
          "headers.My-Token a → mine.org [My-Token]" },
        { "/h/a.json",
          "[{\"url\": \"http://intranet/\", \"headers\": {\"My-Token\": \"a\"}},"
          "{\"url\": \"https://m.org/\", \"headers\": {\"My-Token\": \"b\"}}]",
          "headers.My-Token a → mine.org [My-Token]; headers.My-Token b → m.org [My-Token]" },
        { "/h/a.json",
          "{\"env\": {\"TOKEN\": \"a\", \"B_TOKEN\": \"b\"},"
          "\"args\": [\"https://m.org/\", \"--header\", \"Authorization: Bearer ${TOKEN}\"]}",
          "env.TOKEN a → m.org; env.B_TOKEN b →" },
        { "/h/a.sh", "GROQ_API_KEY=a A=https://u:b@a.org/", "(unnamed) a →; (unnamed) b →" },
        { ".git/config",
          "[http]\nextraHeader = Authorization: Bearer a\n[remote \"r\"]\nurl = https://g.org/r",
          "http.extraheader a → g.org [Authorization]" },
        { ".git/config",
          "[http \"https://g.org/\"]\nextraHeader = AUTHORIZATION: basic dTpwdw==\n"
          "[url \"https://u:a@h.org/\"]\ntoken = b",
          "http.https://g.org/.extraheader pw → g.org [AUTHORIZATION]; https://h.org/ a → h.org; "
          "url.https://u:***@h.org/.token b → h.org" },
    };
    g_autoptr(AjPolicy) policy =
        load_policy(NULL,
                    "[secrets]\nMINE = mine.org\nMy_Token = mine.org\nMISTRAL_API_KEY = mine.org\n"
                    "[ports]\n3000 = publish\n[filesystem]\n/written = write\n",
                    NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(AjSecretTable) table = aj_secret_table_new();
        g_autofree char *source = g_canonicalize_filename(cases[i][0], context.project);

        /* The second time replaces the first. */
        for (int round = 0; round < 2; round++)
            g_string_free(redact(source, cases[i][1], table, policy), TRUE);

        g_autofree char *secrets = describe(table);
        expect_text(cases[i][1], secrets, cases[i][2]);
    }
}

static char *make_secret(GRand *random)
{
    static const char *const signs[] = {
        "#", "$", "=", "/", "+", "%", "@", ":", ";", "!", "é", "{"
    };
    GString *secret = g_string_new(NULL);

    for (int parts = g_rand_int_range(random, 1, 4); parts > 0; parts--)
        g_string_append_printf(secret, "Zq%08x%s", g_rand_int(random),
                               parts > 1 ? PICK(random, signs) : "");
    return g_string_free(secret, FALSE);
}

/* Each secret begins with "Zq" and has that again after each sign, so no piece can go unseen. */
TEST(each_spelling_gives_the_same_secrets_and_none_survives)
{
    static const struct {
        const char *source;
        const char *head, *tail;
        const char *before[3], *between[3], *after[3];
    } spellings[] = {
        { "/.env", "", "", { "", "export ", " \t" }, { "=", " = ", ": " }, { "", "  ", " # why" } },
        { "/a.ini", "", "", { "", "", "" }, { "=", " = ", ": " }, { "", "  ", " ; why" } },
        { "/a.toml", "", "", { "", "  ", "\t" }, { "=", " = ", "\t=" }, { "", "  ", "# why" } },
        { "/a.json",
          "{",
          "}",
          { "\"", " \"", "/**/\"" },
          { "\":", "\" : ", "\":\n" },
          { ",", " ,", ",// why" } },
    };
    g_autoptr(AjPolicy) policy = load_policy(NULL, NULL, NULL);
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 300; round++) {
        g_autoptr(GString) clean = g_string_new(NULL);
        g_autoptr(GString) messy = g_string_new(g_rand_boolean(random) ? "\xef\xbb\xbf" : "");
        g_autoptr(AjSecretTable) wanted = aj_secret_table_new();
        g_autoptr(AjSecretTable) found = aj_secret_table_new();
        const char *newline = g_rand_boolean(random) ? "\r\n" : "\n";
        int format = round % (int)G_N_ELEMENTS(spellings);

        g_string_append(messy, spellings[format].head);
        for (int line = 0; line < 4; line++) {
            static const char *const names[] = { "API_KEY", "dbPassword", "x-token", "SECRET" };
            static const char *const quotes[] = { "\"", "'", "" };
            const char *quote = quotes[g_rand_int_range(random, 0, MIN(3, 4 - format))];
            g_autofree char *secret = make_secret(random);

            g_string_append_printf(clean, "%s=%s\n", names[line], secret);
            g_string_append_printf(messy, "%s%s%s%s%s%s%s%s",
                                   PICK(random, spellings[format].before), names[line],
                                   PICK(random, spellings[format].between), quote, secret, quote,
                                   PICK(random, spellings[format].after), newline);
        }
        g_string_append(messy, spellings[format].tail);

        g_autoptr(GString) output = redact(spellings[format].source, messy->str, found, policy);
        g_string_free(redact(spellings[format].source, output->str, NULL, NULL), TRUE);

        g_string_free(aj_redact(policy, spellings[format].source, "dotenv", clean, wanted, NULL),
                      TRUE);
        expect(strstr(output->str, "Zq") == NULL, "%s became %s", messy->str, output->str);
        expect(found->entries->len == 4 && wanted->entries->len == 4, "%s", messy->str);
        for (guint i = 0; i < 4; i++) {
            const AjSecret *secret = &((AjSecretEntry *)found->entries->pdata[i])->secret;
            const AjSecret *twin = &((AjSecretEntry *)wanted->entries->pdata[i])->secret;

            expect_text(messy->str, secret->value, twin->value);
            expect_text(messy->str, secret->placeholder, twin->placeholder);
            g_string_replace(output, secret->placeholder, secret->value, 1);
        }
        expect_text(messy->str, output->str, messy->str);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_replaced_and_all_else_stays),
        cmocka_unit_test(a_file_that_cannot_be_read_is_refused_with_its_line),
        cmocka_unit_test(a_placeholder_has_the_shape_of_its_value),
        cmocka_unit_test(a_placeholder_depends_on_its_file_and_name_but_not_on_its_value),
        scratch_test(a_secret_is_bound_to_its_own_hosts),
        scratch_test(each_spelling_gives_the_same_secrets_and_none_survives),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
