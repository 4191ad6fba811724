#include "support.h"

#include "learn/suggestions.h"

#define HOST(subject)                                                                              \
    {                                                                                              \
        AJ_SECTION_NETWORK, subject, .verdict = AJ_VERDICT_ALLOW                                   \
    }
#define READ(path)                                                                                 \
    {                                                                                              \
        AJ_SECTION_FILESYSTEM, path, .verdict = AJ_VERDICT_READ                                    \
    }
#define WRITE(path)                                                                                \
    {                                                                                              \
        AJ_SECTION_FILESYSTEM, path, .verdict = AJ_VERDICT_WRITE                                   \
    }

/* The home is the scratch directory's home/, and a refused path is relative to that home. */
static void expect_profile(const char *config, const AjRefusal *refused, const char *expected)
{
    g_autofree char *home = g_build_filename(scratch, "home", NULL);
    g_autoptr(AjPolicy) policy = load_policy(NULL, config, NULL);
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_autoptr(AjRefusals) refusals = aj_refusals_new();

    make_directory(home);
    AjPlan plan = { .policy = policy,
                    .files = aj_file_map_new(resolver, home, (AjWriteHistory){ 0 }, NULL) };
    for (const AjRefusal *each = refused; each->subject != NULL; each++) {
        g_autofree char *path = g_build_filename(home, each->subject, NULL);
        AjRefusal refusal = *each;

        if (refusal.section == AJ_SECTION_FILESYSTEM) {
            make_file(path, "");
            refusal.subject = path;
        }
        aj_refusals_add(refusals, &refusal, NULL);
    }

    g_autoptr(GPtrArray) suggestions = aj_suggestions_make(refusals, &plan);
    g_autoptr(GString) text = aj_suggestions_format(suggestions);
    aj_file_map_free(plan.files);
    expect_text(refused->subject, text->str, expected);
}

TEST(web_ports_merge_and_a_connection_replaces_its_lookup)
{
    const AjRefusal refused[] = {
        HOST("b.test"),
        HOST("b.test:22"),
        HOST("a.test:443"),
        HOST("a.test:80"),
        HOST("localhost:80"),
        HOST("c.test"),
        { 0 },
    };

    expect_profile(NULL, refused,
                   "[network]\na.test = allow\nb.test:22 = allow\nc.test = allow\n"
                   "localhost:80 = allow\n");
}

TEST(a_port_is_kept_where_its_own_rule_would_win)
{
    expect_profile("[network]\na.test:443 = ask\n",
                   (const AjRefusal[]){ HOST("a.test:443"), { 0 } },
                   "[network]\na.test:443 = allow\n");
}

TEST(the_widest_verdict_wins_and_each_program_is_named_once)
{
    const AjRefusal refused[] = {
        { AJ_SECTION_SERVICES, "browser a.test", .verdict = AJ_VERDICT_ALLOW },
        { AJ_SECTION_NETWORK, "a.test:443", AJ_VERDICT_ALLOW_PRIVATE, .program = "curl" },
        { AJ_SECTION_NETWORK, "a.test:80", AJ_VERDICT_ALLOW, .program = "curl" },
        { AJ_SECTION_NETWORK, "a.test:80", AJ_VERDICT_ALLOW, .program = "git" },
        { 0 },
    };

    expect_profile(NULL, refused,
                   "[network]\na.test = allow private                  # curl, git\n\n"
                   "[services]\nbrowser a.test = allow\n");
}

TEST(a_subject_that_would_add_a_line_becomes_a_comment)
{
    expect_profile(NULL, (const AjRefusal[]){ HOST("a.test\n* = allow"), { 0 } },
                   "[network]\n# warning: a.test\\x0a* = allow cannot be written in a profile\n");
}

TEST(reads_merge_up_to_a_shared_directory_and_writes_stay_exact)
{
    const AjRefusal refused[] = {
        READ("sdk/v1/bin/a"), READ("sdk/v1/lib/b"), READ(".config/one/a"), READ(".config/two/a"),
        READ(".toolrc"),      WRITE("data/log"),    READ("data/log"),      { 0 },
    };

    expect_profile(NULL, refused,
                   "[filesystem]\n~/.config/one = read\n~/.config/two = read\n~/.toolrc = read\n"
                   "~/data/log = write\n~/sdk/v1 = read\n");
}

TEST(a_secret_under_a_suggested_directory_is_hidden)
{
    const AjRefusal refused[] = {
        READ("tool/settings"),
        { AJ_SECTION_FILESYSTEM, "tool/a.key", AJ_VERDICT_READ, .warning = "looks like a secret",
          .restriction = AJ_VERDICT_HIDE },
        { 0 },
    };

    expect_profile(NULL, refused,
                   "[filesystem]\n~/tool = read\n~/tool/a.key = hide\n"
                   "# warning: ~/tool/a.key looks like a secret\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(web_ports_merge_and_a_connection_replaces_its_lookup),
        scratch_test(a_port_is_kept_where_its_own_rule_would_win),
        scratch_test(the_widest_verdict_wins_and_each_program_is_named_once),
        scratch_test(a_subject_that_would_add_a_line_becomes_a_comment),
        scratch_test(reads_merge_up_to_a_shared_directory_and_writes_stay_exact),
        scratch_test(a_secret_under_a_suggested_directory_is_hidden),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
