/* What callers do with wrong answers. This file replaces protocol/parse_client.c to give them. */
#include "support.h"

#include "common/error.h"
#include "git/config.h"
#include "git/ignore.h"
#include "git/refs.h"
#include "policy/link.h"
#include "protocol/parse_client.h"
#include "services/ssh_message.h"

#define ID "1111111111111111111111111111111111111111"
#define BYTES(text)                                                                                \
    {                                                                                              \
        (const guint8 *)(text), sizeof(text) - 1, FALSE                                            \
    }

static const char *next_answer; /* its strings are separated by "|" */
static gboolean was_rejected;

GStrv aj_parse(AjParseKind kind, const void *input, gsize length, const char *const *arguments)
{
    (void)kind, (void)input, (void)length, (void)arguments;
    return g_strsplit(next_answer, "|", -1);
}

void aj_parse_reject(void)
{
    was_rejected = TRUE;
}

gboolean aj_parse_check(GError **error)
{
    gboolean failed = was_rejected;

    was_rejected = FALSE;
    return !failed || aj_fail(error, "rejected");
}

TEST(a_link_is_judged_only_by_the_origin_that_it_starts_with)
{
    static const char *const cases[][3] = {
        { "https://a.test:8/x", "https|a.test|:8|9", "browser a.test:8 localhost:9" },
        { "https://b.test/", "https|a.test||", NULL },
        { "https://a.test.b.test/", "https|a.test||", NULL },
        { "https://a.test:8/", "https|a.test||", NULL },
        { "https://a.test@b.test/", "https|a.test||", NULL },
        { "https://a.test@b.test/", "https|a.test|@b.test|", NULL },
        { "https://a.test:8@b.test/", "https|a.test|:8@b.test|", NULL },
        { "https://a.test@b.test/", "https|a.test@b.test||", NULL },
        { "file://a.test/", "file|a.test||", NULL },
        { "https://[/", "https|[||", NULL },
        { "https://a.test/", "https|a.test||65536", NULL },
        { "https://a.test/", "https|a.test", NULL },
        { "https://a.test/", "", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(AjBrowserLink) link = { 0 };

        next_answer = cases[i][1];
        expect(aj_browser_link_parse(cases[i][0], &link, NULL) == (cases[i][2] != NULL),
               "row %zu has the wrong result", i);
        expect_text(cases[i][0], link.subject, cases[i][2]);
    }
}

TEST(an_ssh_request_cannot_pass_for_another_kind)
{
    static const struct {
        AjBytes message;
        AjSshRequestKind kind;
    } cases[] = {
        { BYTES("\13"), AJ_SSH_LIST },
        { BYTES("\33\0\0\0\30" AJ_SSH_SESSION_BIND), AJ_SSH_BIND },
        { BYTES("\15\0\0\0\1k\0\0\0\1d\0\0\0\0"), AJ_SSH_SIGN },
        { BYTES("\33\0\0\0\1x"), AJ_SSH_FORBIDDEN },
        { BYTES("\23"), AJ_SSH_FORBIDDEN }, /* removes all keys */
    };
    static const char *const answers[] = {
        [AJ_SSH_LIST] = "0", [AJ_SSH_BIND] = "1", [AJ_SSH_SIGN] = "2name", "9", "|", "",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (gsize j = 0; j < G_N_ELEMENTS(answers); j++) {
            AjSshSigning signing;

            next_answer = answers[j];
            expect(aj_ssh_read_request(cases[i].message, &signing, NULL) ==
                       (j == cases[i].kind ? j : AJ_SSH_FORBIDDEN),
                   "row %zu is misjudged with answer %zu", i, j);
        }
    }
}

TEST(a_config_needs_whole_keys_with_values)
{
    static const char *const answers[] = { "a.b|c", "a.b", "a|c", "a.b|c|d.e" };
    g_autoptr(GString) text = g_string_new("text");

    for (gsize i = 0; i < G_N_ELEMENTS(answers); i++) {
        next_answer = answers[i];

        g_autoptr(GHashTable) config = aj_git_config_parse(text);
        expect((config != NULL) == (i == 0) && aj_parse_check(NULL) == (i == 0), "%s", answers[i]);
    }
    assert_false(aj_git_config_set(text, "a.b", NULL));
    assert_false(aj_parse_check(NULL));
    assert_string_equal(text->str, "text");
}

TEST(packed_refs_need_object_ids)
{
    static const char *const answers[] = { ("refs/a|" ID), "refs/a", "refs/a|../x" };
    g_autoptr(GString) text = g_string_new("text");

    for (gsize i = 0; i < G_N_ELEMENTS(answers); i++) {
        next_answer = answers[i];

        g_autoptr(GHashTable) refs = aj_refs_parse_packed(text);
        expect(g_hash_table_size(refs) == (i == 0) && aj_parse_check(NULL) == (i == 0), "%s",
               answers[i]);
    }
}

TEST(every_path_needs_one_verdict)
{
    static const char *const answers[] = { "11", "1", "111", "13", "1|1" };
    g_autoptr(GString) rules = g_string_new("*");
    GPtrArray paths = { (gpointer[]){ "a", "b" }, 2 };

    for (gsize i = 0; i < G_N_ELEMENTS(answers); i++) {
        next_answer = answers[i];

        g_autofree guint8 *verdicts = aj_ignore_judge_all(rules, &paths);
        expect(verdicts[0] == (i == 0 ? AJ_IGNORE_YES : AJ_IGNORE_UNSAID) &&
                   aj_parse_check(NULL) == (i == 0),
               "%s", answers[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_is_judged_only_by_the_origin_that_it_starts_with),
        cmocka_unit_test(an_ssh_request_cannot_pass_for_another_kind),
        cmocka_unit_test(a_config_needs_whole_keys_with_values),
        cmocka_unit_test(packed_refs_need_object_ids),
        cmocka_unit_test(every_path_needs_one_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
