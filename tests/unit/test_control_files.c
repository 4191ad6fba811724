#include "support.h"

#include "git/control_files.h"

TEST(a_path_finds_its_row_in_any_letter_case)
{
    static const char *const rows[][2] = {
        { "hooks", "hooks/**" },
        { "hooks/pre-commit", "hooks/**" },
        { "hooks/pre-commit.legacy", "hooks/**" },
        { "hooks/pre-commit.d/lint", "hooks/**" },
        { "hooks/a.sample/lint", "hooks/**" },
        { "hooks/broken\xff\nname", "hooks/**" },
        { "hooks/pre-commit.sample", "hooks/*.sample" },
        { "HOOKS/Pre-Commit", "hooks/**" },
        { "hook\u017f/update", "hooks/**" },
        { "Config", "config" },
        { "con\ufb01g.worktree", "config.worktree" },
        { "commondir", "commondir" },
        { "rebase-merge/git-rebase-todo", "rebase-merge/**" },
        { "sequencer", "sequencer/**" },
        { "", "none" },
        { "config.lock", "none" },
        { "config/app.yml", "none" },
        { "hooks.txt", "none" },
        { "refs/heads/config", "none" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++) {
        const AjControlFile *file = aj_control_file_match(rows[i][0]);

        expect_text(rows[i][0], file == NULL ? "none" : file->pattern, rows[i][1]);
    }
}

TEST(only_gits_two_forms_are_includes)
{
    assert_true(aj_control_key_is_include("include.path"));
    assert_true(aj_control_key_is_include("includeif.gitdir:~/work/.path"));
    assert_false(aj_control_key_is_include("included.path"));
    assert_false(aj_control_key_is_include("includeif.onbranch:main.other"));
}

TEST(the_base_profile_protects_exactly_what_the_table_says)
{
    static const struct {
        AjControlProtection place;
        const char *directory;
    } places[] = {
        { AJ_PROTECT_IN_MAIN, ".git" },
        { AJ_PROTECT_IN_SUBMODULE, ".git/modules/*" },
        { AJ_PROTECT_IN_SUBMODULE, ".git/modules/*/*" },
    };
    g_autoptr(AjPolicy) policy = load_policy(NULL, NULL, NULL);
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];
    g_autoptr(GHashTable) protected = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_PROTECT && strstr(rule->subject, "/.git/") != NULL)
            g_hash_table_add(protected, strstr(rule->subject, "/.git/") + 1);
    }
    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++) {
        for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
            g_autofree char *path = aj_control_file_path(file, places[i].directory);

            if (file->protection & places[i].place)
                expect(g_hash_table_remove(protected, path), "base.ini does not protect %s", path);
        }
    }

    g_autoptr(GList) others = g_hash_table_get_keys(protected);
    expect(others == NULL, "the table lacks %s", (char *)others->data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_finds_its_row_in_any_letter_case),
        cmocka_unit_test(only_gits_two_forms_are_includes),
        scratch_test(the_base_profile_protects_exactly_what_the_table_says),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
