#include "support.h"

#include "policy/commands.h"
#include "policy/kept.h"

static const char *judge(const AjPolicy *policy, const char *command)
{
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    const AjRule *rule = aj_commands_judge(policy, words[0], words + 1);

    return rule == NULL ? "none" : rule->subject;
}

TEST(a_rule_matches_its_subcommand_whatever_options_come_first)
{
    static const char *const cases[][2] = {
        { "git push", "git push" },
        { "git -C push -c a=b --no-pager push origin", "git push" },
        { "git -C push status", "none" },
        { "git --no-pager stash push", "none" },
        { "git commit -m push", "none" },
        { "git", "none" },
        { "git -C", "none" },
        { "gitk push", "none" },
        { "git push origin --force", "git push --force" },
        { "git push --force=yes", "git push --force" },
        { "git push --force-with-lease", "git push" },
        { "npm --registry x --silent publish", "npm publish" },
        { "npm --registry=x run publish", "npm" },
        { "npm +flag publish", "npm publish" },
        { "mvn clean verify deploy", "mvn * deploy" },
        { "mvn deploy", "mvn * deploy" },
        { "mvn clean", "none" },
        { "anything --yolo", "* --yolo" },
    };
    g_autoptr(AjPolicy) policy =
        load_policy("[commands]\ngit  push = ask\ngit push --force = deny\nnpm = allow\n"
                    "npm publish = ask\nmvn * deploy = ask\n* --yolo = deny\n",
                    NULL, NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_text(cases[i][0], judge(policy, cases[i][0]), cases[i][1]);
}

/* More literal words, then the later layer, then the stricter verdict. */
TEST(the_winner_is_the_one_that_the_contract_names)
{
    static const char *const subjects[] = { "*", "tool", "tool a", "tool * b", "tool a b" };
    static const int literal_words[] = { 0, 1, 2, 2, 3 };
    static const char *const verdicts[] = { "allow", "ask", "deny" };
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 200; round++) {
        g_autoptr(GString) profile = g_string_new("[commands]\n");
        g_autoptr(GString) config = g_string_new("[commands]\n");
        GString *layers[] = { profile, config };
        const char *expected = "none";
        int best = -1;

        for (int i = 0; i < 10; i++) {
            int verdict = g_rand_int_range(random, -4, 3);
            int rank = literal_words[i % 5] * 100 + i / 5 * 10 + verdict;

            if (verdict < 0)
                continue;
            g_string_append_printf(layers[i / 5], "%s = %s\n", subjects[i % 5], verdicts[verdict]);
            expected = rank > best ? verdicts[verdict] : expected;
            best = MAX(best, rank);
        }

        g_autoptr(AjPolicy) policy = load_policy(profile->str, config->str, NULL);
        const AjRule *rule = aj_commands_judge(policy, "tool", (char *[]){ "a", "b", NULL });
        expect_text(profile->str, rule == NULL ? "none" : aj_verdict_name(rule->verdict), expected);
    }
}

TEST(an_answer_replaces_only_an_ask_that_is_no_more_specific)
{
    make_file("answers.ini", "[commands]\ngit = allow\nrm = allow\n");
    g_autofree char *path = g_build_filename(scratch, "answers.ini", NULL);
    context.answers_file = path;
    g_autoptr(AjPolicy) policy =
        load_policy("[commands]\n* = ask\ngit push = ask\nrm = deny\n", NULL, NULL);
    context.answers_file = NULL;

    assert_int_equal(aj_commands_judge(policy, "git", (char *[]){ "log", NULL })->verdict,
                     AJ_VERDICT_ALLOW);
    assert_int_equal(aj_commands_judge(policy, "git", (char *[]){ "push", NULL })->verdict,
                     AJ_VERDICT_ASK);
    assert_int_equal(aj_commands_judge(policy, "rm", (char *[]){ NULL })->verdict, AJ_VERDICT_DENY);
}

TEST(a_new_answer_goes_to_its_section_and_replaces_only_its_own_subject)
{
    static const char *const cases[][2] = {
        { "# mine\r\n[commands]\r\nls = allow",
          "# mine\n[commands]\nls = allow\n\n[network]\na.test:80 = deny\n" },
        { "[network]\nb.test = allow # why\n[commands]\nls = allow\n",
          "[network]\nb.test = allow # why\na.test:80 = deny\n[commands]\nls = allow\n" },
        { "[network]\nA.test:80 = allow\na.test:443 = allow\n",
          "[network]\na.test:443 = allow\na.test:80 = deny\n" },
    };
    AjRule answer = { .section = AJ_SECTION_NETWORK,
                      .subject = "a.test:80",
                      .verdict = AJ_VERDICT_DENY };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) before = g_string_new(cases[i][0]);
        g_autoptr(GString) after = aj_kept_add(
            &(AjKeptFile){ "answers.ini", AJ_LAYER_ANSWERS, &context }, before, &answer, NULL);

        expect_text(cases[i][0], after == NULL ? NULL : after->str, cases[i][1]);
    }
}

TEST(a_destroying_command_is_found_however_its_options_are_written)
{
    static const char *const cases[][2] = {
        { "rm -rf x", "rm -r" },
        { "rm x -fvr", "rm -r" },
        { "rm --recur x", "rm --recursive" },
        { "rm -f --force --verbose -- r", "none" },
        { "find . -depth -print", "none" },
        { "find . -delete", "find -delete" },
        { "git -C reset status", "none" },
        { "git -C x reset --hard", "git reset" },
        { "git stash", "none" },
        { "git stash drop -q", "git stash drop" },
        { "git rebase --continue", "none" },
        { "git rebase --abort", "git rebase --abort" },
        { "git branch -df x", "git branch -f" },
    };
    g_autoptr(AjPolicy) policy = load_policy("[jail]\ncheckpoints = on\n", NULL, NULL);
    g_autoptr(GPtrArray) entries = aj_commands_list_destroying(policy);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) words = g_strsplit(cases[i][0], " ", -1);
        gboolean only_operands;
        g_autofree char *found =
            aj_commands_find_destroying(entries, words[0], words + 1, FALSE, &only_operands);

        expect_text(cases[i][0], found != NULL ? found : "none", cases[i][1]);
        assert_int_equal(only_operands, g_str_has_prefix(cases[i][1], "rm"));
    }
    assert_true(aj_commands_only_options_count(entries, "rm"));
    assert_false(aj_commands_only_options_count(entries, "git"));
    assert_false(aj_commands_only_options_count(entries, "sh"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_rule_matches_its_subcommand_whatever_options_come_first),
        scratch_test(the_winner_is_the_one_that_the_contract_names),
        scratch_test(an_answer_replaces_only_an_ask_that_is_no_more_specific),
        scratch_test(a_destroying_command_is_found_however_its_options_are_written),
        cmocka_unit_test(a_new_answer_goes_to_its_section_and_replaces_only_its_own_subject),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
