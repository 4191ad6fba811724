#include "support.h"

#include "policy/secret_names.h"

static void expect_all(gboolean (*test)(const char *), gboolean expected, const char *list)
{
    g_auto(GStrv) texts = g_strsplit(list, " ", -1);

    for (char **text = texts; *text != NULL; text++)
        expect(test(*text) == expected, "%s", *text);
}

TEST(a_name_is_judged_by_its_words)
{
    expect_all(aj_name_looks_secret, TRUE,
               "ANTHROPIC_ADMIN_KEY CLAUDE_CODE_OAUTH_REFRESH_TOKEN OPENAI_WEBHOOK_SECRET KEY "
               "OPENAI_API_KEY_2 OPENAI_API_KEY2 OPENAI_KEY_WORK OPENAI_APIKEY GEMINI_API_KEYS "
               "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE OPENCODE_AUTH_CONTENT PGPASSWORD MYSQL_PWD "
               "DB_PASS GITHUB_PAT API_TOKENS dbPassword _authToken api-key client.secret");
    expect_all(aj_name_looks_secret, FALSE,
               " CLAUDE_CODE_MAX_OUTPUT_TOKENS OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX PWD PATH "
               "CLAUDE_CODE_API_KEY_HELPER_TTL_MS GEMINI_API_KEY_AUTH_MECHANISM GIT_AUTHOR_NAME "
               "GEMINI_DEFAULT_AUTH_TYPE ANTHROPIC_IDENTITY_TOKEN_FILE CLAUDE_CODE_OAUTH_SCOPES "
               "OPENAI_IDENTITY_TOKEN_SOURCE OPENCODE_GITLAB_AUTH_CLIENT_ID "
               "KEYBOARD MONKEY BYPASS TOKENIZER \xff");
}

TEST(a_password_is_found_in_a_url)
{
    expect_all(aj_text_has_url_password, TRUE,
               "https://me:pw@a.test/v1 postgres://me:1234@db redis://:pw@db HTTPS://token@a.test "
               "mysql://me:a/b#c@db {\"url\":\"https://me:pw@a.test\"} a\nhttp://me:\xff@b\n");
    expect_all(aj_text_has_url_password, FALSE,
               " https://a.test:8443/v1 http://a.test:4873/@scope/name https://a.test/?to=me@b "
               "http://[::1]:80/@scope ssh://git@a.test/x git@a.test:x me@a.test");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_judged_by_its_words),
        cmocka_unit_test(a_password_is_found_in_a_url),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
