#include "support.h"

#include "policy/lookup.h"
#include "policy/source.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static AjPolicy *load_named(const char *const *profiles, GError **error)
{
    g_autoptr(GPtrArray) options = g_ptr_array_new();

    return aj_policy_load(&context, profiles, options, error);
}

static AjPolicy *load_valid(const char *const *profiles)
{
    g_autoptr(GError) error = NULL;
    AjPolicy *policy = load_named(profiles, &error);

    expect(policy != NULL, "%s", error->message);
    return policy;
}

/* `place` is relative to the scratch directory, or NULL. */
static void expect_refused(const char *profile, const char *place, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(AjPolicy) policy = load_named(NAMES(profile), &error);
    g_autofree char *start = place == NULL ? g_strdup("") : g_build_filename(scratch, place, NULL);

    expect_error(profile, error, start, part);
    assert_null(policy);
}

static const char *verdict_of(const AjRule *rule)
{
    return rule == NULL ? NULL : aj_verdict_name(rule->verdict);
}

static const AjRule *path_rule(const AjPolicy *policy, const char *path)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];
    const AjRule *found = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (strcmp(rule->subject, path) != 0)
            continue;
        expect(found == NULL, "%s has two rules", path);
        found = rule;
    }
    return found;
}

#define expect_path(policy, path, verdict)                                                         \
    expect_text(path, verdict_of(path_rule(policy, path)), verdict)

TEST(base_grants_the_project_and_hides_secrets)
{
    g_autoptr(AjPolicy) policy = load_policy("[filesystem]\n[environment]\n", NULL, NULL);

    expect_path(policy, "/home/ada/shop", "write");
    expect_path(policy, "/usr", "read");
    expect_path(policy, "/home/ada/.ssh", "hide");
    expect_path(policy, "/home/ada", NULL);
    expect_path(policy, "/", NULL);
    assert_null(aj_policy_variable_rule(policy, "GH_TOKEN"));
    assert_int_equal(aj_policy_number(policy, AJ_SETTING_HOME), AJ_HOME_EPHEMERAL);
    assert_int_equal(aj_policy_number(policy, AJ_SETTING_NETWORK), AJ_NETWORK_ALLOWLIST);
    assert_int_equal(aj_policy_number(policy, AJ_SETTING_TIME), AJ_NO_LIMIT);
}

TEST(every_built_in_profile_loads_and_has_all_settings)
{
    for (const AjBuiltinProfile *each = aj_builtin_profiles; each->name != NULL; each++) {
        g_autoptr(AjPolicy) policy = load_valid(NAMES(each->name));

        for (AjSetting setting = 0; setting < AJ_SETTING_COUNT; setting++)
            if (aj_setting_section(setting) != AJ_SECTION_PROFILE)
                assert_non_null(aj_policy_setting(policy, setting));
    }
}

TEST(the_later_layer_wins_even_where_it_is_laxer)
{
    g_autoptr(AjPolicy) policy =
        load_policy("[filesystem]\n~/.aws = read\n/b = hide\n/c = hide\n",
                    "[filesystem]\n/b = read\n/c = read\n[jail]\nnetwork = none\n",
                    "[filesystem]\n/c = write\n[jail]\nnetwork = host\n");

    expect_path(policy, "/home/ada/.aws", "read");
    expect_path(policy, "/b", "read");
    expect_path(policy, "/c", "write");
    assert_int_equal(aj_policy_number(policy, AJ_SETTING_NETWORK), AJ_NETWORK_HOST);
}

TEST(within_a_layer_the_stricter_wins_in_either_order)
{
    const char *const *orders[] = { NAMES("lax", "strict"), NAMES("strict", "lax") };

    make_file("profiles/lax.ini", "[filesystem]\n/a = write\n/b = read\n[environment]\nA = pass\n"
                                  "[jail]\nnetwork = host\n[limits]\ntime = none\n");
    make_file("profiles/strict.ini", "[filesystem]\n/a = read\n/b = hide\n[environment]\nA = drop\n"
                                     "[jail]\nnetwork = none\n[limits]\ntime = 1m\n");
    for (gsize i = 0; i < G_N_ELEMENTS(orders); i++) {
        g_autoptr(AjPolicy) policy = load_valid(orders[i]);

        expect_path(policy, "/a", "read");
        expect_path(policy, "/b", "hide");
        expect_text("A", verdict_of(aj_policy_variable_rule(policy, "A")), "drop");
        assert_int_equal(aj_policy_number(policy, AJ_SETTING_NETWORK), AJ_NETWORK_NONE);
        assert_int_equal(aj_policy_number(policy, AJ_SETTING_TIME), 60000);
    }
}

TEST(the_most_literal_variable_rule_wins)
{
    static const char *const cases[][2] = {
        { "AWS_KEY", "drop" },    { "AWS_REGION", "pass" }, { "AWS_S3_URL", "pass" },
        { "AWS_S3_KEY", "drop" }, { "aws_region", NULL },   { "MY_AWS_REGION", NULL },
    };
    g_autoptr(AjPolicy) policy =
        load_policy("[environment]\nAWS_REGION = pass\nAWS_S3_* = pass\nAWS_S3_KEY = drop\n",
                    "[environment]\nAWS_* = drop\n", NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_text(cases[i][0], verdict_of(aj_policy_variable_rule(policy, cases[i][0])),
                    cases[i][1]);
}

TEST(an_include_is_relative_to_its_file_and_keeps_its_own_lines)
{
    make_file("profiles/top.ini", "[profile]\ncommand = mine\ninclude = ../team/a.ini\n");
    make_file("team/a.ini", "[profile]\ninclude = ./b.ini\ncommand = theirs\n");
    make_file("team/b.ini", "\n[filesystem]\ndata = read\n");

    g_autoptr(AjPolicy) policy = load_valid(NAMES("top"));
    expect_path(policy, "/home/ada/shop/data", "read");

    g_autofree char *described = aj_rule_describe(path_rule(policy, "/home/ada/shop/data"));
    g_autofree char *expected =
        g_strdup_printf("/home/ada/shop/data = read (%s/team/b.ini:3)", scratch);
    assert_string_equal(described, expected);
    assert_string_equal(aj_policy_setting(policy, AJ_SETTING_COMMAND)->value, "mine");
}

TEST(a_file_included_twice_is_no_cycle)
{
    make_file("profiles/top.ini", "[profile]\ninclude = left, right, base\n");
    make_file("profiles/left.ini", "[profile]\ninclude = common\n");
    make_file("profiles/right.ini", "[profile]\ninclude = common\n");
    make_file("profiles/common.ini", "");

    g_autoptr(AjPolicy) policy = load_valid(NAMES("top"));
    assert_int_equal(policy->files->len, 4);
}

TEST(a_profile_may_extend_the_built_in_one_that_it_replaces)
{
    make_file("profiles/claude-code.ini",
              "[profile]\ninclude = claude-code\n[filesystem]\n/a = read");

    g_autoptr(AjPolicy) policy = load_valid(NAMES("claude-code"));
    expect_path(policy, "/a", "read");
    assert_non_null(aj_policy_setting(policy, AJ_SETTING_COMMAND));
}

TEST(a_cycle_is_named_where_it_closes)
{
    make_file("profiles/self.ini", "[profile]\ninclude = self\n");
    make_file("profiles/a.ini", "[profile]\ninclude = b\n");
    make_file("profiles/b.ini", "[profile]\n\ninclude = ./a.ini\n");
    expect_refused("self", "profiles/self.ini:2: ", "cycle");
    expect_refused("a", "profiles/b.ini:3: ", "cycle");
}

TEST(a_profile_that_cannot_be_read_is_never_skipped)
{
    make_file("profiles/typo.ini", "[profile]\ninclude = gti\n");
    expect_refused("typo", "profiles/typo.ini:2: ", "did you mean 'git'?");
    make_file("profiles/lost.ini", "[profile]\ninclude = ./gone.ini\n");
    expect_refused("lost", "profiles/lost.ini:2: ", "cannot read");
    make_link("config.ini", "gone.ini");
    expect_refused("git", NULL, "link to nothing");
}

TEST(includes_go_sixteen_deep_and_no_deeper)
{
    for (int level = 0; level < 17; level++) {
        g_autofree char *path = g_strdup_printf("profiles/p%d.ini", level);
        g_autofree char *text = g_strdup_printf("[profile]\ninclude = p%d\n", level + 1);

        make_file(path, text);
    }
    make_file("profiles/p17.ini", "[filesystem]\n/deep = read\n");

    g_autoptr(AjPolicy) policy = load_valid(NAMES("p1"));
    expect_path(policy, "/deep", "read");
    expect_refused("p0", "profiles/p16.ini:2: ", "limit of 16");
}

TEST(a_file_holds_one_mebibyte_and_no_more)
{
    const gsize limit = 1 << 20;
    g_autofree char *comment = g_strnfill(limit + 1, '#');

    make_file("profiles/over.ini", comment);
    make_file("profiles/full.ini", comment + 1);

    aj_policy_free(load_valid(NAMES("full")));
    expect_refused("over", "profiles/over.ini", "1 MiB");
}

TEST(the_rule_limit_counts_all_files)
{
    g_autoptr(GString) text = g_string_new("[environment]\n");

    for (int i = 0; i < 10000; i++)
        g_string_append_printf(text, "V%d = pass\n", i);
    make_file("profiles/many.ini", text->str);

    aj_policy_free(load_valid(NAMES("many")));
    make_file("config.ini", "[environment]\nONE_MORE = pass\n");
    expect_refused("many", "config.ini", "10,000 rules");
}

TEST(a_project_file_that_differs_from_the_trusted_one_is_not_parsed)
{
    static const char *const changes[][2] = {
        { NULL, NULL },
        { "project.ini", "not a rule\n" },
        { "more.ini", "not a rule\n" },
    };
    g_autofree char *path = g_build_filename(scratch, "project.ini", NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(changes); i++) {
        AjContext project = context;
        g_autoptr(GPtrArray) options = g_ptr_array_new();
        g_autoptr(GError) error = NULL;

        make_file("project.ini", "[profile]\ninclude = ./more.ini\n");
        make_file("more.ini", "[network]\na.example = allow\n");
        project.project_file = path;

        g_autoptr(AjPolicy) seen =
            aj_policy_load(&project, (const char *[]){ NULL }, options, NULL);
        expect(seen != NULL, "the project was refused");
        project.trusted_sources = seen->project_sources;
        if (changes[i][0] != NULL)
            make_file(changes[i][0], changes[i][1]);

        g_autoptr(AjPolicy) policy =
            aj_policy_load(&project, (const char *[]){ NULL }, options, &error);
        if (changes[i][0] == NULL)
            assert_non_null(policy);
        else
            expect_error(changes[i][0], error, scratch, "changed as it was read");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_project_file_that_differs_from_the_trusted_one_is_not_parsed),
        scratch_test(base_grants_the_project_and_hides_secrets),
        scratch_test(every_built_in_profile_loads_and_has_all_settings),
        scratch_test(the_later_layer_wins_even_where_it_is_laxer),
        scratch_test(within_a_layer_the_stricter_wins_in_either_order),
        scratch_test(the_most_literal_variable_rule_wins),
        scratch_test(an_include_is_relative_to_its_file_and_keeps_its_own_lines),
        scratch_test(a_file_included_twice_is_no_cycle),
        scratch_test(a_profile_may_extend_the_built_in_one_that_it_replaces),
        scratch_test(a_cycle_is_named_where_it_closes),
        scratch_test(a_profile_that_cannot_be_read_is_never_skipped),
        scratch_test(includes_go_sixteen_deep_and_no_deeper),
        scratch_test(a_file_holds_one_mebibyte_and_no_more),
        scratch_test(the_rule_limit_counts_all_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
