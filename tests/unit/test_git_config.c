#include "support.h"

#include "git/config.h"
#include "git/settings.h"

static const char sample[] = "\xef\xbb\xbf# note\n[Core] Bare = false ; why\r\n\tflag\n"
                             "[remote \"Or\\\"igin\"]\n\turl = \" a#b \" c\\\n d  \n"
                             "\tfetch = 1\n\tfetch = \\t2\n[old.Style][empty]\n[old.style]x=";

static GHashTable *parse(const char *text)
{
    g_autoptr(GString) whole = g_string_new(text);

    return aj_git_config_parse(whole);
}

TEST(it_reads_as_git_does)
{
    static const char *const expected[][2] = {
        { "core.bare", "false" },
        { "core.flag", "true" },
        { "remote.Or\"igin.url", " a#b  c d" },
        { "remote.Or\"igin.fetch", "\t2" },
        { "old.style.x", "" },
    };
    g_autoptr(GHashTable) config = parse(sample);

    assert_int_equal(g_hash_table_size(config), G_N_ELEMENTS(expected));
    for (gsize i = 0; i < G_N_ELEMENTS(expected); i++)
        expect_text(expected[i][0], aj_git_config_get(config, expected[i][0]), expected[i][1]);
}

TEST(what_git_refuses_is_malformed)
{
    static const char *const texts[] = {
        "a = 1",       "[a",       "[]",           "[a \"b]",      "[a b]",
        "[a]\n1b = 2", "[a]\nb c", "[a]\nb = \"c", "[a]\nb = \\q", "[a \"b\nc\"]",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GHashTable) config = parse(texts[i]);

        expect(config == NULL, "%s", texts[i]);
    }
}

TEST(an_edit_changes_its_key_and_no_other)
{
    static const char *const keys[] = { "core.bare",   "core.flag", "remote.Or\"igin.fetch",
                                        "old.style.x", "empty.a",   "branch.a.b\\c.merge" };
    static const char *const values[] = { "", "plain", " a;b#c\t", "a\"\n[core]\npager=b\\" };
    g_autoptr(GRand) random = seeded_random();
    guint edits = 0;

    for (int round = 0; round < 5000; round++) {
        g_autoptr(GByteArray) bytes = mutate(random, sample, strlen(sample));
        g_autoptr(GString) text = g_string_new_len((const char *)bytes->data, bytes->len);
        g_autoptr(GHashTable) wanted = aj_git_config_parse(text);

        for (int step = 0; wanted != NULL && step < 4; step++, edits++) {
            const char *key = PICK(random, keys);
            const char *list[] = { PICK(random, values), PICK(random, values), NULL };
            char **chosen = g_rand_boolean(random) ? NULL : (char **)list + step % 2;

            g_hash_table_remove(wanted, key);
            if (chosen != NULL)
                g_hash_table_insert(wanted, g_strdup(key), g_strdupv(chosen));
            aj_git_config_set(text, key, chosen);

            g_autoptr(GHashTable) found = aj_git_config_parse(text);
            expect(found != NULL, "round %d: %s", round, text->str);
            g_autoptr(GPtrArray) differing = aj_git_config_diff(wanted, found);
            expect(differing->len == 0, "round %d: %s", round, text->str);
        }
    }
    assert_true(edits > 2000);
}

TEST(only_a_plain_url_outside_the_project_is_safe)
{
    static const struct {
        char *url;
        gboolean is_safe;
    } cases[] = {
        { "https://a.test/r.git", TRUE },
        { "git@a.test:me/r.git", TRUE },
        { "ssh://git@[::1]:22/r", TRUE },
        { "/elsewhere/r.git", TRUE },
        { "../sibling", TRUE },
        { "ext::sh", FALSE },
        { "helper::a", FALSE },
        { "odd://a.test/r", FALSE },
        { "ssh://-oProxyCommand/r", FALSE },
        { "-a:b", FALSE },
        { "inner", FALSE },
        { "/no/project/inner", FALSE },
        { "file:///no/project/inner", FALSE },
        { "../project/inner", FALSE },
        { "/proc/self/cwd/inner", FALSE },
        { "~/inner", FALSE },
        { "https://a.test/r\nb", FALSE },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect(aj_git_url_is_safe(cases[i].url, "/no/project") == cases[i].is_safe, "%s",
               cases[i].url);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_reads_as_git_does),
        cmocka_unit_test(what_git_refuses_is_malformed),
        cmocka_unit_test(an_edit_changes_its_key_and_no_other),
        cmocka_unit_test(only_a_plain_url_outside_the_project_is_safe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
