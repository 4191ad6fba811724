#include <errno.h>
#include <sys/resource.h>

#include "common/lookup_error.h"
#include "plan/host_program.h"
#include "plan/plan.h"
#include "support.h"

enum {
    NEW_KERNEL_ABI = 99,
};

/* The user lives in the scratch directory: the home is home/, and the project home/shop/. */
static AjContext saved_context;
static AjPolicy *policy;
static const AjPlan *plan;
static int landlock_abi;

static char *in_scratch(const char *path)
{
    return g_build_filename(scratch, path, NULL);
}

static int enter(void **state)
{
    if (scratch_enter(state) != 0)
        return -1;
    saved_context = context;
    context.home = in_scratch("home");
    context.project = context.directory = in_scratch("home/shop");
    context.environment = g_environ_setenv(NULL, "PATH", "/usr/bin", TRUE);
    landlock_abi = NEW_KERNEL_ABI;
    make_directory("home/shop");
    return 0;
}

static int leave(void **state)
{
    aj_plan_free(g_steal_pointer(&plan));
    g_clear_pointer(&policy, aj_policy_free);
    g_free((char *)context.home);
    g_free((char *)context.project);
    g_strfreev(context.environment);
    context = saved_context;
    return scratch_leave(state);
}

static gint64 never_writable(G_GNUC_UNUSED const char *path, G_GNUC_UNUSED gconstpointer data)
{
    return G_MAXINT64;
}

static gboolean never_untracked(G_GNUC_UNUSED const char *path, G_GNUC_UNUSED gconstpointer data)
{
    return FALSE;
}

static gboolean listener_is_free(G_GNUC_UNUSED GError **cause)
{
    return FALSE;
}

static const AjPlan *plan_again(GError **error)
{
    g_autofree char *own = in_scratch("home/.agentjail");
    AjPlanRequest request = {
        .policy = policy,
        .own_directories = (const char *[]){ own, NULL },
        .own_programs = (const char *[]){ "/opt/agentjail/agentjail", NULL },
        .history = { never_writable, never_untracked, NULL, NULL },
        .arguments = (char *[]){ NULL },
        .features = AJ_HAS_MOUNTS | AJ_HAS_OWN_NETWORK | AJ_HAS_OWN_PIDS | AJ_HAS_VISIBLE_CALLS,
        .landlock_abi = landlock_abi,
        .listener_is_taken = listener_is_free,
    };

    return aj_plan_new(&request, error);
}

static void use_config(const char *config)
{
    aj_plan_free(g_steal_pointer(&plan));
    g_clear_pointer(&policy, aj_policy_free);
    policy = load_policy(NULL, config, NULL);
}

static void make_plan(const char *config)
{
    g_autoptr(GError) error = NULL;

    use_config(config);
    plan = plan_again(&error);
    expect(plan != NULL, "%s", error->message);
}

static void expect_refusal(const char *config, const char *part)
{
    g_autoptr(GError) error = NULL;

    use_config(config);
    plan = plan_again(&error);
    expect_error(config, error, "", part);
}

static void set_variable(const char *name, const char *value)
{
    context.environment = g_environ_setenv(context.environment, name, value, TRUE);
}

static void expect_variable(const char *name, const char *value)
{
    expect_text(name, g_environ_getenv(plan->environment, name), value);
}

static void expect_verdict(const char *path, AjVerdict verdict)
{
    g_autofree char *real = in_scratch(path);

    expect_text(path, aj_verdict_name(aj_file_map_lookup(plan->files, real)->verdict),
                aj_verdict_name(verdict));
}

/* The mount at exactly this path, or NULL. */
static const AjMount *mount_at(const char *path)
{
    g_autofree char *real = in_scratch(path);

    return g_hash_table_lookup(plan->layout->mounts_by_path, real);
}

static void expect_mount(const char *path, AjMountKind kind)
{
    expect(mount_at(path) != NULL && mount_at(path)->kind == kind, "the mount at %s", path);
}

static void make_repository(void)
{
    make_file("home/shop/.git/HEAD", "ref: refs/heads/main\n");
    make_file("home/shop/.git/config", "");
    make_directory("home/shop/.git/objects");
    make_directory("home/shop/.git/refs");
    make_directory("home/shop/.git/hooks");
}

static char *describe(const AjPlan *described)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < described->layout->mounts->len; i++) {
        const AjMount *mount = described->layout->mounts->pdata[i];

        g_string_append_printf(text, "%d %s %s %d\n", mount->kind, mount->path,
                               mount->source != NULL ? mount->source : "",
                               aj_mount_is_writable_host(mount));
    }
    for (char **entry = described->environment; *entry != NULL; entry++)
        g_string_append_printf(text, "%s\n", *entry);
    for (guint i = 0; i < described->warnings->len; i++)
        g_string_append_printf(text, "%s\n", (char *)described->warnings->pdata[i]);
    return g_string_free(text, FALSE);
}

TEST(the_deepest_rule_decides_but_none_shows_agentjails_own_directory)
{
    make_file("home/notes/private/diary", "");
    make_file("home/notes/private/shared/list", "");
    make_file("home/.agentjail/trust/record", "");
    make_plan("[filesystem]\n~/notes = read\n~/notes/private = hide\n"
              "~/notes/private/shared = write\n~/.agentjail/trust = read\n");

    expect_verdict("home/shop/new", AJ_VERDICT_WRITE);
    expect_verdict("home/other", AJ_VERDICT_PRIVATE);
    expect_verdict("home/notes/todo", AJ_VERDICT_READ);
    expect_verdict("home/notes/private/diary", AJ_VERDICT_HIDE);
    expect_verdict("home/notes/private/shared/list", AJ_VERDICT_WRITE);
    expect_verdict("home/.agentjail/trust/record", AJ_VERDICT_HIDE);
}

TEST(a_redacted_file_is_copied_or_masked_and_no_link_shows_more)
{
    make_file("home/.tool/a.json", "");
    make_file("home/.tool/b.json", "");
    make_file("home/library/c.json", "");
    make_file("home/elsewhere/.env", "");
    make_file("home/shop/.env", "");
    make_link("home/shop/.env.local", "../elsewhere/.env");
    make_plan("[filesystem]\n~/.tool/a.json = redact\n~/.tool/* = copy\n~/library = read\n"
              "~/library/c.json = redact\n~/shop/.env* = redact\n");

    expect_verdict("home/.tool/a.json", AJ_VERDICT_REDACT);
    expect_verdict("home/.tool/b.json", AJ_VERDICT_COPY);
    expect_mount("home/library/c.json", AJ_MOUNT_PRIVATE);
    expect_verdict("home/shop/.env", AJ_VERDICT_REDACT);
    expect_verdict("home/elsewhere/.env", AJ_VERDICT_PRIVATE);
    assert_int_equal(plan->warnings->len, 0);
}

TEST(a_grant_follows_the_users_link_but_not_one_in_the_project)
{
    make_file("home/first/file", "");
    make_file("home/second/file", "");
    make_link("home/link", "first");
    make_link("home/shop/link", "../second");
    make_plan("[filesystem]\n~/link = write\n~/shop/link = write\n");

    expect_verdict("home/first/file", AJ_VERDICT_WRITE);
    expect_mount("home/link", AJ_MOUNT_LINK);
    expect_verdict("home/second/file", AJ_VERDICT_PRIVATE);
    assert_int_equal(plan->warnings->len, 1);
    assert_non_null(strstr(plan->warnings->pdata[0], "a link that a jail could have made"));
}

TEST(what_cannot_be_enforced_is_refused)
{
    expect_refusal("[filesystem]\n~ = write\n", "your whole home");
    expect_refusal("[filesystem]\n/proc = read\n", "of its own");
    expect_refusal("[filesystem]\n~/shop = hide\n", "working directory");
    expect_refusal("[jail]\nnetwork = host\n[http]\nGET a.test/** = allow\n", "network = host");

    make_plan("[jail]\nnetwork = host\n");
    landlock_abi = 2;
    expect_refusal("[jail]\nnetwork = host\n", "abstract sockets");
}

TEST(only_what_differs_from_its_container_gets_a_mount)
{
    make_file("home/shop/deep/down/key", "");
    make_file("home/shop/vault/key", "");
    make_file("home/shop/docs/page", "");
    make_file("home/shop/out/file", "");
    make_file("home/unseen", "");
    make_plan("[filesystem]\n~/shop/deep/down/key = hide\n~/shop/vault = hide\n~/shop/docs = read\n"
              "~/shop/out = write\n~/shop/missing = hide\n~/unseen = hide\n");

    expect_mount("home/shop/deep/down/key", AJ_MOUNT_TEXT);
    expect_mount("home/shop/vault", AJ_MOUNT_EMPTY);
    expect_mount("home/shop/docs", AJ_MOUNT_HOST);
    assert_false(aj_mount_is_writable_host(mount_at("home/shop/docs")));
    assert_ptr_equal(mount_at("home/shop/docs")->container, mount_at("home/shop"));
    assert_null(mount_at("home/shop/out"));
    assert_null(mount_at("home/shop/missing"));
    assert_null(mount_at("home/unseen"));

    g_autofree char *parent = in_scratch("home/shop/deep");
    assert_true(g_hash_table_contains(plan->layout->pins, parent));
}

TEST(a_review_covers_the_project_with_an_overlay)
{
    make_plan(NULL);
    assert_false(mount_at("home/shop")->is_overlaid);
    make_plan("[jail]\nworkspace = review\n");
    assert_true(mount_at("home/shop")->is_overlaid);
}

TEST(another_mount_does_not_rename_the_copy_of_gits_config)
{
    make_repository();
    make_file("home/earlier", "");
    make_plan(NULL);
    expect_mount("home/shop/.git/config", AJ_MOUNT_GIT_CONFIG);

    g_autofree char *source = g_strdup(mount_at("home/shop/.git/config")->source);
    make_plan("[filesystem]\n~/earlier = read\n");
    expect_mount("home/earlier", AJ_MOUNT_HOST);
    assert_string_equal(mount_at("home/shop/.git/config")->source, source);
}

TEST(the_environment_holds_only_what_a_rule_names)
{
    set_variable("UNNAMED", "word");
    set_variable("MY_ONE", "1");
    set_variable("MY_TWO", "2");
    set_variable("TMPDIR", "/elsewhere");
    set_variable("TOKEN", "real");
    make_plan("[environment]\nMY_* = pass\nMY_TWO = drop\nNEW = set 3\nTMP* = pass\n"
              "TOKEN = pass\n[secrets]\nTOKEN = a.test\n");

    expect_variable("UNNAMED", NULL);
    expect_variable("MY_ONE", "1");
    expect_variable("MY_TWO", NULL);
    expect_variable("NEW", "3");
    expect_variable("TMPDIR", "/tmp");
    expect_variable("HOME", context.home);
    expect_variable("TOKEN", NULL);
    assert_int_equal(plan->secrets->len, 1);
}

TEST(a_git_setting_goes_after_those_of_the_policy)
{
    static const char config[] = "[environment]\nGIT_CONFIG_COUNT = set 1\n"
                                 "GIT_CONFIG_KEY_0 = set a.b\nGIT_CONFIG_VALUE_0 = set c\n";

    make_repository();
    make_plan(config);
    expect_variable("GIT_CONFIG_COUNT", "1");

    make_directory("home/shop/.git/worktrees");
    make_plan(config);
    expect_variable("GIT_CONFIG_COUNT", "2");
    expect_variable("GIT_CONFIG_KEY_0", "a.b");
    expect_variable("GIT_CONFIG_KEY_1", "gc.worktreePruneExpire");
    expect_refusal("[environment]\nGIT_CONFIG_COUNT = set one\n", "not a number");
}

TEST(a_host_program_gets_no_path_that_the_jail_can_write)
{
    g_autofree char *both = g_strconcat(context.project, ":/usr/share", NULL);

    make_plan(NULL);
    g_setenv("XDG_DATA_DIRS", both, TRUE);
    g_setenv("GNUPGHOME", context.project, TRUE);
    g_setenv("XDG_CONFIG_DIR", context.project, TRUE);
    g_setenv("PYTHONPATH", "/usr/share", TRUE);
    g_setenv("DISPLAY", ":0", TRUE);

    g_auto(GStrv) environment = aj_host_program_environment(plan->files);
    expect_text(both, g_environ_getenv(environment, "XDG_DATA_DIRS"), "/usr/share");
    expect_text("DISPLAY", g_environ_getenv(environment, "DISPLAY"), ":0");
    assert_null(g_environ_getenv(environment, "GNUPGHOME"));
    assert_null(g_environ_getenv(environment, "XDG_CONFIG_DIR"));
    assert_null(g_environ_getenv(environment, "PYTHONPATH"));
}

TEST(a_plan_made_twice_is_the_same)
{
    make_repository();
    make_directory("home/shop/.git/worktrees");
    make_file("home/shop/a.key", "");
    make_file("home/shop/b.key", "");
    make_file("home/.toolrc", "");
    make_link("home/shop/link", "../.toolrc");
    make_plan("[filesystem]\n~/shop/*.key = hide\n~/.toolrc = copy\n~/shop/link = read\n");

    const AjPlan *second = plan_again(NULL);
    assert_non_null(second);
    g_autofree char *first_text = describe(plan);
    g_autofree char *second_text = describe(second);
    aj_plan_free(second);
    assert_string_equal(first_text, second_text);
    assert_non_null(strstr(first_text, "b.key"));
}

TEST(a_transient_error_fails_only_the_plan_that_meets_it)
{
    g_autoptr(GError) error = NULL;
    struct rlimit limit;

    make_repository();
    use_config(NULL);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), 0);
    plan = plan_again(&error);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_null(plan);
    assert_int_equal(error->code, EMFILE);
    assert_true(aj_lookup_error_check(NULL));
    make_plan(NULL);

    errno = EINTR;
    aj_lookup_error_note("/unrelated");
    make_plan(NULL);
    assert_false(aj_lookup_error_check(NULL));
}

int main(void)
{
#define plan_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)
    const struct CMUnitTest tests[] = {
        plan_test(the_deepest_rule_decides_but_none_shows_agentjails_own_directory),
        plan_test(a_redacted_file_is_copied_or_masked_and_no_link_shows_more),
        plan_test(a_grant_follows_the_users_link_but_not_one_in_the_project),
        plan_test(what_cannot_be_enforced_is_refused),
        plan_test(only_what_differs_from_its_container_gets_a_mount),
        plan_test(a_review_covers_the_project_with_an_overlay),
        plan_test(another_mount_does_not_rename_the_copy_of_gits_config),
        plan_test(the_environment_holds_only_what_a_rule_names),
        plan_test(a_git_setting_goes_after_those_of_the_policy),
        plan_test(a_host_program_gets_no_path_that_the_jail_can_write),
        plan_test(a_plan_made_twice_is_the_same),
        plan_test(a_transient_error_fails_only_the_plan_that_meets_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
