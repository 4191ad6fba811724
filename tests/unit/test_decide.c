#include "support.h"

#include "decide/decide.h"
#include "store/kept.h"

#define RUN "abcdef"
#define WAIT "[jail]\nask = wait\n"

typedef struct {
    AjPending *pending;
    guint calls;
    AjAnswer answer;
} Caller;

static const AjRule allow = { AJ_SECTION_COMMANDS, "git", AJ_VERDICT_ALLOW,
                              .origin = { "mine", 1, AJ_LAYER_PROFILES } };
static const AjRule ask = { AJ_SECTION_COMMANDS, "git", AJ_VERDICT_ASK,
                            .origin = { "mine", 2, AJ_LAYER_PROFILES } };
static const AjRule deny = { AJ_SECTION_COMMANDS, "git", AJ_VERDICT_DENY,
                             .origin = { "mine", 3, AJ_LAYER_PROFILES } };

static AjPolicy *policy;
static AjPlan plan;
static AjStore store;
static AjRefusals *refusals;
static AjDecider *decider;

static void start(const char *options)
{
    static const AjRunContext run = { .id = RUN, .plan = &plan, .store = &store };

    plan.policy = policy = load_policy(NULL, NULL, options);
    aj_store_init(&store, scratch, (char *[]){ NULL });
    assert_true(aj_store_create(&store, NULL));
    refusals = aj_refusals_new();
    decider = aj_decider_new(&run, NULL, refusals);
    assert_true(
        aj_decider_open_log(decider, &(AjStartEvent){ .run = RUN, .project = "/project" }, NULL));
}

static void finish(void)
{
    if (decider != NULL)
        aj_decider_finish(g_steal_pointer(&decider), 0, TRUE);
}

static int leave(void **state)
{
    finish();
    g_clear_pointer(&refusals, aj_refusals_free);
    g_clear_pointer(&policy, aj_policy_free);
    aj_store_clear(&store);
    return scratch_leave(state);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Caller *caller = data;

    assert_null(caller->pending);
    assert_true(g_str_has_suffix(action->cure, " = allow"));
    caller->calls++;
    caller->answer = answer;
}

/* The subject is freed at once, to show that a waiting action has its own copy. */
static void act(Caller *caller, const AjRule *rule, const char *subject, const char *variant)
{
    g_autofree char *copy = g_strdup(subject);
    AjAction action = { AJ_SECTION_COMMANDS, rule, copy, "sh", .variant = variant };

    *caller = (Caller){ 0 };
    aj_decide(decider, &action, on_decided, caller, &caller->pending);
}

static gboolean choose(guint number, AjChoice choice)
{
    g_autofree char *id = g_strdup_printf(RUN "-%u", number);

    return aj_questions_answer(decider->questions, id, choice, "cli", NULL);
}

static guint count_questions(void)
{
    g_autoptr(GDir) directory = g_dir_open(store.paths[AJ_STORE_RUNTIME], 0, NULL);
    guint count = 0;

    for (const char *name; (name = g_dir_read_name(directory)) != NULL;)
        count += g_str_has_suffix(name, ".question");
    return count;
}

static gboolean has_logged(const char *text)
{
    g_autofree char *path =
        g_build_filename(store.paths[AJ_STORE_STATE], "runs", RUN, "audit.jsonl", NULL);
    g_autofree char *log = NULL;

    assert_true(g_file_get_contents(path, &log, NULL, NULL));
    return strstr(log, text) != NULL;
}

static void expect_answer(const Caller *caller, gboolean allowed, const char *by)
{
    assert_int_equal(caller->calls, 1);
    assert_null(caller->pending);
    assert_int_equal(caller->answer.allowed, allowed);
    expect(g_strcmp0(caller->answer.by, by) == 0, "answered by %s", caller->answer.by);
}

static void expect_waiting(const Caller *caller)
{
    assert_int_equal(caller->calls, 0);
    assert_non_null(caller->pending);
}

TEST(a_rule_answers_at_once_and_only_a_no_is_recorded_for_the_caller)
{
    Caller caller;

    start(WAIT);
    act(&caller, &allow, "git log", NULL);
    expect_answer(&caller, TRUE, NULL);
    assert_false(has_logged("git log"));

    act(&caller, &deny, "git push", NULL);
    expect_answer(&caller, FALSE, NULL);
    act(&caller, NULL, "git pull", NULL);
    expect_answer(&caller, FALSE, NULL);
    assert_true(has_logged("\"event\":\"command\",\"subject\":\"git push\",\"verdict\":\"deny\""));
    assert_int_equal(refusals->all->len, 2);
    assert_string_equal(((AjRefusal *)refusals->all->pdata[0])->warning, "is denied by mine:3");
    assert_null(((AjRefusal *)refusals->all->pdata[1])->warning);
}

TEST(learn_hears_nothing_of_a_refusal_that_no_rule_would_change)
{
    start(WAIT);
    aj_decide_forbid(decider, (AjAction){ AJ_SECTION_SERVICES, .subject = "browser" }, "no", NULL);
    assert_true(has_logged("\"event\":\"service\",\"subject\":\"browser\",\"verdict\":\"deny\""));
    assert_int_equal(refusals->all->len, 0);
}

TEST(a_repeated_action_is_logged_once_and_counted)
{
    Caller caller;

    start(WAIT);
    for (guint i = 0; i < 3; i++)
        act(&caller, NULL, "git push", NULL);
    assert_int_equal(refusals->all->len, 1);
    finish();
    assert_true(has_logged("\"program\":\"sh\",\"count\":3}"));
}

TEST(with_nobody_there_the_answer_is_no)
{
    Caller caller;

    start(NULL);
    act(&caller, &ask, "git push", NULL);
    expect_answer(&caller, FALSE, "nobody");
    assert_int_equal(count_questions(), 0);
    assert_true(has_logged("\"answered_by\":\"nobody\""));
}

TEST(deciding_now_opens_no_question)
{
    AjAnswer answer;

    start(WAIT);
    assert_false(aj_decide_now(decider, &(AjAction){ AJ_SECTION_COMMANDS, &ask, .subject = "git" },
                               &answer));
    assert_int_equal(count_questions(), 0);
    assert_int_equal(refusals->all->len, 0);
}

TEST(equal_questions_merge_and_once_covers_only_their_variant)
{
    Caller first, equal, other;

    start(WAIT);
    act(&first, &ask, "git push", "main");
    act(&equal, &ask, "git push", "main");
    act(&other, &ask, "git push", "next");
    assert_int_equal(count_questions(), 2);

    assert_true(choose(1, AJ_CHOICE_ALLOW_ONCE));
    expect_answer(&first, TRUE, "cli");
    expect_answer(&equal, TRUE, "cli");
    assert_false(first.answer.is_standing);
    expect_waiting(&other);
    assert_false(choose(1, AJ_CHOICE_ALLOW_ONCE));

    act(&first, &ask, "git push", "main");
    expect_waiting(&first);
    finish();
    expect_answer(&first, FALSE, "nobody");
    expect_answer(&other, FALSE, "nobody");
    assert_int_equal(count_questions(), 0);
}

TEST(a_standing_answer_covers_every_variant_of_its_subject_alone)
{
    Caller push, other_push, pull;

    start(WAIT);
    act(&push, &ask, "git push", "main");
    act(&other_push, &ask, "git push", "next");
    act(&pull, &ask, "git pull", NULL);
    assert_true(choose(1, AJ_CHOICE_ALLOW_RUN));
    expect_answer(&other_push, TRUE, "cli");
    assert_true(other_push.answer.is_standing);
    expect_waiting(&pull);
    assert_true(choose(3, AJ_CHOICE_DENY_RUN));

    act(&push, &ask, "git push", "third");
    expect_answer(&push, TRUE, "cli");
    act(&pull, &ask, "git pull", NULL);
    expect_answer(&pull, FALSE, "cli");
    act(&push, &deny, "git push", NULL);
    expect_answer(&push, FALSE, NULL);
}

TEST(only_always_is_written_to_disk)
{
    g_autofree char *text = NULL;
    Caller caller;

    start(WAIT);
    act(&caller, &ask, "git pull", NULL);
    assert_true(choose(1, AJ_CHOICE_ALLOW_RUN));
    act(&caller, &ask, "git push", NULL);
    assert_true(choose(2, AJ_CHOICE_ALLOW_ALWAYS));

    g_autofree char *path = aj_kept_path(&store, context.repository, AJ_LAYER_ANSWERS);
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    assert_non_null(strstr(text, "git push = allow"));
    assert_null(strstr(text, "git pull"));
}

TEST(a_cancelled_caller_is_not_called_and_its_question_still_counts)
{
    Caller approved, refused;

    start(WAIT);
    act(&approved, &ask, "git push", NULL);
    act(&refused, &ask, "git pull", NULL);
    aj_pending_cancel(&approved.pending);
    aj_pending_cancel(&approved.pending);
    aj_pending_cancel(&refused.pending);

    assert_true(choose(1, AJ_CHOICE_ALLOW_RUN));
    assert_int_equal(approved.calls, 0);
    act(&approved, &ask, "git push", NULL);
    expect_answer(&approved, TRUE, "cli");

    finish();
    assert_int_equal(refused.calls, 0);
    assert_true(has_logged("\"subject\":\"git pull\",\"verdict\":\"deny\""));
}

TEST(a_question_times_out)
{
    Caller caller;

    start(WAIT "ask-timeout = 0.01\n");
    act(&caller, &ask, "git push", NULL);
    while (caller.calls == 0)
        g_main_context_iteration(NULL, TRUE);
    expect_answer(&caller, FALSE, "timeout");
}

TEST(open_questions_and_their_callers_are_limited)
{
    Caller variants[9];
    Caller equals[512];

    start(WAIT);
    for (guint i = 0; i < G_N_ELEMENTS(variants); i++)
        act(&variants[i], &ask, "git push", (char[]){ (char)('a' + i), '\0' });
    expect_waiting(&variants[7]);
    expect_answer(&variants[8], FALSE, "limit");

    for (guint i = 0; i < G_N_ELEMENTS(equals); i++)
        act(&equals[i], &ask, "git push", "a");
    expect_waiting(&equals[510]);
    expect_answer(&equals[511], FALSE, "limit");
    finish();
}

TEST(the_rate_of_questions_is_limited)
{
    Caller caller;
    guint asked = 0;

    start(WAIT);
    do
        act(&caller, &ask, "git push", NULL);
    while (caller.pending != NULL && choose(++asked, AJ_CHOICE_DENY_ONCE) && asked < 100);
    expect_answer(&caller, FALSE, "limit");
    assert_in_range(asked, 20, 40);
}

#define decider_test(name) cmocka_unit_test_setup_teardown(name, scratch_enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        decider_test(a_rule_answers_at_once_and_only_a_no_is_recorded_for_the_caller),
        decider_test(learn_hears_nothing_of_a_refusal_that_no_rule_would_change),
        decider_test(a_repeated_action_is_logged_once_and_counted),
        decider_test(with_nobody_there_the_answer_is_no),
        decider_test(deciding_now_opens_no_question),
        decider_test(equal_questions_merge_and_once_covers_only_their_variant),
        decider_test(a_standing_answer_covers_every_variant_of_its_subject_alone),
        decider_test(only_always_is_written_to_disk),
        decider_test(a_cancelled_caller_is_not_called_and_its_question_still_counts),
        decider_test(a_question_times_out),
        decider_test(open_questions_and_their_callers_are_limited),
        decider_test(the_rate_of_questions_is_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
