#include "support.h"

#include "git/config.h"
#include "git/merge.h"
#include "git/remotes.h"

#define PROJECT "/no/project"
#define CONFIG PROJECT "/.git/config"
#define OLD "https://me:secret@a.test/old"
#define NEW "https://a.test/new"
#define REMOTE(name, url) "[remote \"" name "\"]\nurl = " url "\n"
#define MINE "https://a.test/mine"
#define ORIGIN REMOTE("origin", MINE)
#define TRACKS(name) "[branch \"main\"]\nremote = " name "\n"

/* Merges `jail` into `host`, and checks which keys were refused. */
static void merge_in_run(GString *host, GHashTable *own, const char *jail, const char *refused)
{
    g_autoptr(GString) text = g_string_new(jail);
    g_autoptr(GString) names = aj_git_merge(host, text, own, CONFIG, PROJECT);

    assert_non_null(names);
    expect_text(jail, names->str, refused);
}

static void merge(GString *host, const char *jail, const char *refused)
{
    merge_in_run(host, NULL, jail, refused);
}

static void expect_setting(const GString *text, const char *key, const char *value)
{
    g_autoptr(GHashTable) config = aj_git_config_parse(text);
    const char *found = aj_git_url_is_disabled(g_hash_table_lookup(config, key))
                            ? "disabled"
                            : aj_git_config_get(config, key);

    expect_text(key, found != NULL ? found : "unset", value);
}

TEST(inert_settings_are_set_and_removed)
{
    static const char *const settings[] = {
        "[user]\nemail = a@b.test",
        "[pull]\nrebase = true",
        "[core]\nautocrlf = input",
        "[color \"diff\"]\nmeta = blue",
        "[rerere]\nenabled",
        "[alias]\nco = checkout",
        "[alias]\nlg = log --graph --pretty=format:'%h %s'",
        "[submodule \"a\"]\nupdate = rebase",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(GString) host = g_string_new(NULL);

        merge(host, settings[i], "");
        expect(host->len > 0, "%s", settings[i]);
        merge(host, "", "");
        expect_text(settings[i], host->str, "");
    }
}

TEST(other_settings_are_refused)
{
    static const char *const settings[][2] = {
        { "[alias]\na = !sh", "alias.a" },
        { "[alias]\na = rebase -x sh", "alias.a" },
        { "[alias]\na = -c core.pager=sh log", "alias.a" },
        { "[alias]\na = log --output=file", "alias.a" },
        { "[alias]\na = log --o''utput=file", "alias.a" },
        { "[alias]\nst = checkout -f", "alias.st" },
        { "[checkout]\ndefaultRemote = a", "checkout.defaultremote" },
        { "[commit]\ngpgSign = false", "commit.gpgsign" },
        { "[core]\nhooksPath = /dev/null", "core.hookspath" },
        { "[core]\nbare = true", "core.bare" },
        { "[core]\nworktree = ../sub", "core.worktree" },
        { "[diff \"a\"]\ntextconv = sh", "diff.a.textconv" },
        { "[filter \"a\"]\nclean = sh", "filter.a.clean" },
        { "[gc]\npruneExpire = now", "gc.pruneexpire" },
        { "[http]\nsslVerify = false", "http.sslverify" },
        { "[lfs]\nurl = " NEW, "lfs.url" },
        { "[pull]\ntwohead = mine", "pull.twohead" },
        { "[push]\ndefault = matching", "push.default" },
        { "[rebase]\ninstructionFormat = %n", "rebase.instructionformat" },
        { "[remote]\npushDefault = a", "remote.pushdefault" },
        { "[submodule]\nrecurse = true", "submodule.recurse" },
        { "[unheard]\nof = 1", "unheard.of" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(GString) host = g_string_new(NULL);

        merge(host, settings[i][0], settings[i][1]);
        expect_text(settings[i][0], host->str, "");
    }
}

TEST(removing_a_safeguard_is_refused)
{
    g_autoptr(GString) host = g_string_new("[core]\nhooksPath = h\nrepositoryformatversion = 1\n");

    merge(host, "", "core.hookspath, core.repositoryformatversion");
}

TEST(a_renamed_remote_keeps_all_its_settings)
{
#define RENAMED(name)                                                                              \
    REMOTE(name, OLD)                                                                              \
    "pushurl = no_push\nproxy = p\n[remote]\npushDefault = " name "\n"                             \
    "[branch \"main\"]\nremote = " name "\npushRemote = " name "\n"
    g_autoptr(GString) host = g_string_new(RENAMED("origin"));

    merge(host, RENAMED("upstream"), "");
    expect_setting(host, "remote.upstream.pushurl", "no_push");
    expect_setting(host, "remote.origin.url", "unset");
    merge(host, RENAMED("origin"), "");
    expect_setting(host, "remote.origin.url", OLD);
    expect_setting(host, "agentjail.origin.formerurl", "unset");
}

TEST(a_known_name_gets_no_other_url_in_any_number_of_steps)
{
    static const char *const first_steps[] = { REMOTE("origin", OLD), "", REMOTE("upstream", OLD),
                                               ("[agentjail \"origin\"]\nformerUrl = " NEW) };

    for (gsize i = 0; i < G_N_ELEMENTS(first_steps); i++) {
        g_autoptr(GString) host = g_string_new(REMOTE("origin", OLD));

        merge(host, first_steps[i], "");
        for (int again = 0; again < 2; again++) {
            merge(host, REMOTE("origin", NEW), "remote.origin.url");
            expect_setting(host, "remote.origin.url", "disabled");
            expect_setting(host, "agentjail.origin.formerurl", OLD);
        }
        merge(host, "", "");
        merge(host, REMOTE("origin", NEW), "remote.origin.url");
        merge(host, REMOTE("origin", OLD), "");
        expect_setting(host, "remote.origin.url", OLD);
    }
}

TEST(a_push_url_is_neither_added_nor_shed)
{
    g_autoptr(GString) plain = g_string_new(REMOTE("origin", OLD));
    g_autoptr(GString) blocked = g_string_new(REMOTE("origin", OLD) "pushurl = no_push\n");

    merge(plain, REMOTE("origin", OLD) "pushurl = " NEW, "remote.origin.pushurl");
    expect_setting(plain, "remote.origin.pushurl", "disabled");
    expect_setting(plain, "remote.origin.url", OLD);
    merge(plain, REMOTE("origin", OLD), "");
    expect_setting(plain, "remote.origin.pushurl", "unset");

    merge(blocked, "", "");
    merge(blocked, REMOTE("origin", OLD), "remote.origin.url");
}

TEST(an_added_remote_does_not_become_the_default_in_any_number_of_steps)
{
#define FORK REMOTE("fork", NEW)
    /* Each step is the jail's config, and the keys that are refused. */
    static const char *const series[][4][2] = {
        { { ORIGIN FORK TRACKS("fork"), "branch.main.remote" } },
        { { ORIGIN FORK, "" }, { ORIGIN FORK TRACKS("fork"), "branch.main.remote" } },
        { { ORIGIN FORK, "" },
          { ORIGIN, "" },
          { ORIGIN FORK, "" },
          { ORIGIN FORK TRACKS("fork"), "branch.main.remote" } },
        { { ORIGIN FORK, "" }, { ORIGIN REMOTE("b", NEW) TRACKS("b"), "branch.main.remote" } },
        { { ORIGIN REMOTE("b", MINE) "pushurl = " NEW "\n" TRACKS("b"), "branch.main.remote" } },
        { { ORIGIN FORK "fetch = refs/heads/*:refs/remotes/origin/*", "remote.fork.fetch" } },
        { { ORIGIN FORK "gh-resolved = base", "remote.fork.gh-resolved" } },
        { { ORIGIN FORK, "" }, { FORK, "remote.origin.url" } },
        { { FORK, "remote.fork.url, remote.origin.url" } },
        { { "", "" }, { FORK, "remote.fork.url" } },
    };

    for (gsize i = 0; i < 2 * G_N_ELEMENTS(series); i++) {
        g_autoptr(GString) host = g_string_new(ORIGIN);
        g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

        for (gsize step = 0; step < 4 && series[i / 2][step][0] != NULL; step++)
            merge_in_run(host, i % 2 ? own : NULL, series[i / 2][step][0], series[i / 2][step][1]);
    }

    g_autoptr(GString) without_origin = g_string_new(REMOTE("mine", OLD));
    merge(without_origin, REMOTE("mine", OLD) REMOTE("origin", NEW), "remote.origin.url");

    g_autoptr(GString) tracked = g_string_new(ORIGIN TRACKS("fork"));
    merge(tracked, ORIGIN FORK TRACKS("fork"), "remote.fork.url");
}

TEST(a_jail_may_change_its_own_remote_until_the_user_takes_it_over)
{
    g_autoptr(GString) host = g_string_new(NULL);
    g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    merge_in_run(host, own, REMOTE("origin", NEW), "");
    merge_in_run(host, own, ORIGIN, "");
    merge_in_run(host, own, ORIGIN REMOTE("fork", NEW "er"), "");
    merge_in_run(host, own, ORIGIN FORK TRACKS("origin"), "");
    assert_true(aj_git_config_set(host, "remote.fork.url", (char *[]){ NEW "est", NULL }));
    merge_in_run(host, own, ORIGIN REMOTE("fork", NEW "est") TRACKS("fork"), "");
    merge_in_run(host, own, ORIGIN REMOTE("fork", NEW "est"), "");
    merge_in_run(host, own, ORIGIN FORK, "remote.fork.url");
}

TEST(a_refused_url_does_not_make_an_added_remote_the_users)
{
    g_autoptr(GString) host = g_string_new(ORIGIN);
    g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    merge_in_run(host, own, ORIGIN FORK "pushurl = " NEW, "");
    merge_in_run(host, own, ORIGIN REMOTE("fork", "./inner"), "remote.fork.url");
    merge_in_run(host, own, ORIGIN FORK TRACKS("fork"), "branch.main.remote");
}

TEST(a_second_name_for_the_users_remote_is_not_the_jails_own)
{
    g_autoptr(GString) host = g_string_new(ORIGIN);
    g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    merge_in_run(host, own, ORIGIN REMOTE("b", MINE) "pushurl = " NEW, "");
    merge_in_run(host, own, ORIGIN, "");
    merge_in_run(host, own, ORIGIN REMOTE("b", MINE), "");
    merge_in_run(host, own, ORIGIN REMOTE("b", MINE) "pushurl = " NEW, "remote.b.pushurl");
}

TEST(a_new_config_of_a_worktree_is_judged_like_the_users_config)
{
    g_autoptr(GString) text = g_string_new("[core]\nhooksPath = /dev/null\nsparseCheckout\n");
    g_autoptr(GString) names = aj_git_strip_unsafe(text, NULL, CONFIG ".worktree", PROJECT);

    assert_string_equal(names->str, "core.hookspath");
}

TEST(a_key_that_both_sides_changed_keeps_the_users_value_and_is_named)
{
    g_autoptr(GString) base = g_string_new("[a]\nboth = 0\nsame = 0\ngone = 0\n");
    g_autoptr(GString) host = g_string_new("[a]\nboth = mine\nsame = 1\ngone = 0\nmine = 1\n");
    g_autoptr(GString) jail = g_string_new("[a]\nboth = theirs\nsame = 1\nnew = 1\n");
    g_autoptr(GString) conflicts = g_string_new(NULL);

    assert_true(aj_git_apply(host, base, jail, conflicts));
    assert_string_equal(conflicts->str, "a.both (the jail's: theirs)");
    assert_string_equal(host->str, "[a]\nboth = mine\nsame = 1\nmine = 1\n\tnew = 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inert_settings_are_set_and_removed),
        cmocka_unit_test(other_settings_are_refused),
        cmocka_unit_test(removing_a_safeguard_is_refused),
        cmocka_unit_test(a_renamed_remote_keeps_all_its_settings),
        cmocka_unit_test(a_known_name_gets_no_other_url_in_any_number_of_steps),
        cmocka_unit_test(a_push_url_is_neither_added_nor_shed),
        cmocka_unit_test(an_added_remote_does_not_become_the_default_in_any_number_of_steps),
        cmocka_unit_test(a_jail_may_change_its_own_remote_until_the_user_takes_it_over),
        cmocka_unit_test(a_refused_url_does_not_make_an_added_remote_the_users),
        cmocka_unit_test(a_second_name_for_the_users_remote_is_not_the_jails_own),
        cmocka_unit_test(a_new_config_of_a_worktree_is_judged_like_the_users_config),
        cmocka_unit_test(a_key_that_both_sides_changed_keeps_the_users_value_and_is_named),
    };

    /* The user's own settings have a say about a new remote. */
    g_setenv("HOME", "/nonexistent", TRUE);
    g_unsetenv("XDG_CONFIG_HOME");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
