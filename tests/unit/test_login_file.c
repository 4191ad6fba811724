#include "support.h"

#include "helpers/parse/parsers.h"
#include "policy/logins.h"
#include "policy/reader.h"

#define PROFILE                                                                                    \
    "[logins]\n"                                                                                   \
    "any.file = /a.json\nany.entry = *\nany.access = access\n"                                     \
    "main.file = /a.json\nmain.entry = main\nmain.access = access\nmain.refresh = more/refresh\n"  \
    "main.expiry-seconds = ends\nmain.scope = scopes\nmain.shows = plan, url\n"
#define JWT_START "eyJhIjoxfQ.eyJleHAiOjV9."

/* JSON is written with single quotes here, and each placeholder's hash is left out. */
static char *simplify(const char *json)
{
    g_autoptr(GRegex) regex = g_regex_new("[0-9a-f]{32}" AJ_LOGIN_MARK, 0, 0, NULL);
    GString *text = g_string_new(NULL);
    g_autofree char *short_form = g_regex_replace_literal(regex, json, -1, 0, "P", 0, NULL);

    g_string_replace(g_string_assign(text, short_form), AJ_LOGIN_MARK, "?", 0);
    return g_strdelimit(g_string_free(text, FALSE), "\"", '\'');
}

static GStrv call(AjParser *parser, const char *input, const char *first, const char *second)
{
    g_autoptr(AjPolicy) policy = load_policy(PROFILE, NULL, NULL);
    g_autoptr(GPtrArray) descriptions = aj_logins_describe(policy, "/a.json");
    g_autoptr(GString) text = g_string_new(input);
    g_autoptr(GString) quoted = g_string_new(first);
    g_autofree char *one = aj_login_pack(descriptions->pdata[0]);
    g_autofree char *two = aj_login_pack(descriptions->pdata[1]);

    g_strdelimit(text->str, "'", '"');
    g_strdelimit(quoted->str, "'", '"');
    return parser(text, second != NULL ? (char *[]){ quoted->str, (char *)second, one, two, NULL }
                                       : (char *[]){ quoted->str, one, two, NULL });
}

TEST(no_string_that_could_be_a_token_is_shown)
{
    static const char *const cases[][2] = {
        { "{'main':{'access':'sk-ant-oat01-a','more':{'refresh':'b'},'ends':5,'scopes':['a:b']}}",
          "{'main':{'access':'sk-ant-oat01-P','more':{'refresh':'P'},'ends':5,'scopes':['a:b']}}" },
        { "\xef\xbb\xbf{'a/b':{'access':'" JWT_START "c2ln'}}\n",
          "{'a/b':{'access':'" JWT_START "P'}}\n" },
        { "{'new':['x1y2',{'tier':'max','pinKey':'word'}],'at':'2026-01-01T00:00:00Z','e':''}",
          "{'new':['?',{'tier':'max','pinKey':'?'}],'at':'2026-01-01T00:00:00Z','e':''}" },
        { "{'main':{'access':'a-token','plan':'is "
          "a-token'},'plan':'b-2','url':'http://h/?token=x7Kq2'}",
          "{'main':{'access':'P','plan':'?'},'plan':'b-2','url':'?'}" },
        { "{'main':{'access':'a\\nb','url':'https://u:p@h/'}}",
          "{'main':{'access':'?','url':'?'}}" },
        { "[{'access':'a'},{'access':['b-1']}]", "[{'access':'P'},{'access':['?']}]" },
        { "00:11:22", NULL },
        { "", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) answer = call(aj_parse_login_read, cases[i][0], "/a.json", NULL);
        g_autofree char *shown = answer != NULL ? simplify(answer[0]) : NULL;

        expect(g_strcmp0(shown, cases[i][1]) == 0, "%s gave %s", cases[i][0], shown);
    }
}

static GStrv read_only_login(const char *text)
{
    g_auto(GStrv) answer = call(aj_parse_login_read, text, "/a.json", NULL);

    assert_int_equal(g_strv_length(answer), 2);
    return aj_login_unpack(answer[1]);
}

TEST(a_refresh_changes_the_tokens_and_their_generation_alone)
{
    static const char before[] =
        "{'main':{'access':'a','more':{'refresh':'b'},'ends':5.5,'scopes':['x','y']},'z':[1]}";
    g_auto(GStrv) login = read_only_login(before);
    g_auto(GStrv) update = aj_login_new();

    assert_string_equal(login[AJ_LOGIN_NAME], "main");
    assert_string_equal(login[AJ_LOGIN_EXPIRY], "5000");
    assert_string_equal(login[AJ_LOGIN_SCOPE], "x y");
    aj_login_set(update, AJ_LOGIN_NAME, "main");
    aj_login_set(update, AJ_LOGIN_ENTRY, "main");
    aj_login_set(update, AJ_LOGIN_ACCESS, "c");
    aj_login_set(update, AJ_LOGIN_ID, "no place for it");
    aj_login_set(update, AJ_LOGIN_EXPIRY, "9000");

    g_autofree char *packed = aj_login_pack(update);
    g_auto(GStrv) stored = call(aj_parse_login_store, before, "", packed);
    g_autofree char *text = simplify(stored[0]);
    g_auto(GStrv) after = read_only_login(text);

    assert_string_equal(
        text, "{'main':{'access':'c','more':{'refresh':'b'},'ends':9,'scopes':['x','y']},'z':[1]}");
    assert_string_equal(after[AJ_LOGIN_STEM], login[AJ_LOGIN_STEM]);
    assert_string_not_equal(after[AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_REFRESH],
                            login[AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_REFRESH]);
    assert_null(call(aj_parse_login_store, "{'main':1}", "", packed));
}

TEST(the_jail_keeps_only_its_own_logins)
{
    /* The jail's copy, the host's, and the result. */
    static const char *const cases[][3] = {
        { "{'main':{'access':'x'},'junk':1}", "{'main':1}", "{'main':1} own" },
        { "{'other':{'access':'x'}}", "{'main':1}", "{'main':1,'other':{'access':'x'}} own" },
        { "{'main':{'access':'KEPT" AJ_LOGIN_MARK "'}}", "{'main':1,'b':2}",
          "{'main':{'access':'KEPT?'},'b':2} " },
        { "{'main':{'access':'gone" AJ_LOGIN_MARK "'}}", "", " " },
        { "[{'access':'" AJ_LOGIN_MARK "'},{'access':'x'}]", "[1]", "[1,{'access':'x'}] own" },
        { "not JSON", "{'main':1}", "{'main':1} " },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) answer = call(aj_parse_login_merge, cases[i][0], cases[i][1], "KEPT ");
        g_autofree char *joined = g_strjoinv(" ", answer);
        g_autofree char *merged = simplify(joined);

        expect_text(cases[i][0], merged, cases[i][2]);
    }
}

TEST(a_wrong_line_names_its_cure)
{
    static const struct {
        AjLayer layer;
        const char *line;
        const char *cure;
    } cases[] = {
        { AJ_LAYER_PROJECT, "a.hosts = evil.test", "move the line to your config.ini" },
        { AJ_LAYER_CONFIG, "hosts = a.test", "write NAME.KEY" },
        { AJ_LAYER_CONFIG, "a.host = a.test", "did you mean 'hosts'" },
        { AJ_LAYER_CONFIG, "a.hosts = *", "write a name" },
        { AJ_LAYER_CONFIG, "a.endpoint = a.test", "one host and one path" },
        { AJ_LAYER_CONFIG, "a.locks = a.lock", "start it with ~ or /" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("[logins]\n", cases[i].line, NULL);
        g_autoptr(GError) error = NULL;

        assert_null(aj_read_profile(text, strlen(text), "p", cases[i].layer, &context, &error));
        expect_error(text, error, "p:2: ", cases[i].cure);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(no_string_that_could_be_a_token_is_shown),
        scratch_test(a_refresh_changes_the_tokens_and_their_generation_alone),
        scratch_test(the_jail_keeps_only_its_own_logins),
        cmocka_unit_test(a_wrong_line_names_its_cure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
