#include "cli/commands/run.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/profile_word.h"
#include "cli/review_commands.h"
#include "cli/view.h"
#include "common/error.h"
#include "common/lookup_error.h"
#include "common/text.h"
#include "guard/baseline.h"
#include "jail/probe.h"
#include "policy/source.h"
#include "review/listing.h"
#include "review/review.h"
#include "secrets/logins.h"
#include "secrets/start.h"
#include "store/run_lookup.h"

/* A program may drive a jail that has no command, and must not wait for a user for ever. */
static gboolean load_policy(AjInvocation *invocation, const AjArguments *arguments,
                            const char *profile, gboolean is_started, GError **error)
{
    g_autoptr(GPtrArray) profiles = g_ptr_array_copy(arguments->profiles, NULL, NULL);
    AjArguments extended = *arguments;

    if (is_started && (profile != NULL || *arguments->rest != NULL))
        g_ptr_array_insert(profiles, 0, "started");
    extended.profiles = profiles;
    return aj_invocation_load_policy(invocation, &extended, profile, AJ_TRUST_OFFER, error);
}

static gboolean fail_nothing_to_run(const AjArguments *arguments, GError **error)
{
    if (arguments->given->len > 0 || arguments->subcommand != NULL)
        return aj_fail(error, "there is nothing to run; end the line with a profile, as in "
                              "'claude', or with '-- COMMAND'");
    return aj_fail(error, "there is nothing to run; try 'agentjail claude', 'agentjail shell', "
                          "'agentjail -- COMMAND' or 'agentjail help'");
}

static gboolean prepare(AjInvocation *invocation, const AjArguments *arguments, const char *word,
                        gboolean is_started, GError **error)
{
    const char *profile = NULL;

    if (word == NULL && *arguments->rest == NULL && (!is_started || arguments->after_separator))
        return fail_nothing_to_run(arguments, error);

    if ((arguments->name != NULL && !aj_run_check_name(arguments->name, error)) ||
        !aj_invocation_init(invocation, arguments, error) ||
        (word != NULL && (profile = aj_profile_word_resolve(word, arguments, &invocation->context,
                                                            error)) == NULL) ||
        !load_policy(invocation, arguments, profile, is_started, error) ||
        (word != NULL &&
         !aj_profile_word_check_command(word, profile, arguments, invocation->policy, error)))
        return FALSE;

    /* Recover first, or the plan would protect files that a killed run's jail left behind. */
    aj_baseline_recover(&invocation->store, invocation->project);
    return aj_store_create(&invocation->store, error) &&
           aj_invocation_make_plan(invocation, profile != NULL, arguments->rest, error);
}

static char *name_persistent_home(const AjArguments *arguments, const char *profile,
                                  const AjContext *context)
{
    if (profile == NULL)
        profile = arguments->profiles->len > 0 ? arguments->profiles->pdata[0] : "base";
    if (strchr(profile, '/') == NULL)
        return g_strdup(aj_source_resolve_name(profile, context, NULL) ?: profile);
    return g_canonicalize_filename(profile, context->directory);
}

void aj_run_reraise_signal(const AjOutcome *outcome)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, outcome->signal);
    prctl(PR_SET_DUMPABLE, 0); /* A core dump of agentjail would be of no use. */
    signal(outcome->signal, SIG_DFL);
    kill(outcome->signal_from_keyboard ? 0 : getpid(), outcome->signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
}

static gboolean supervise_under_review(AjInvocation *invocation, AjRunRequest *request,
                                       AjOutcome *outcome, GError **error)
{
    gboolean is_at_terminal = request->starter == NULL && isatty(STDIN_FILENO) &&
                              isatty(STDOUT_FILENO) && isatty(STDERR_FILENO);
    AjReviewEnding ending = { .index = -1 };
    GPid lister = 0;
    g_autoptr(AjReview) review =
        aj_review_prepare(&invocation->store, invocation->plan, &ending.index, &lister, error);

    if (review == NULL)
        return FALSE;
    if (review->runs->len > 0 && !request->quiet)
        aj_say("going on from the unsettled review of run %s", aj_review_id(review));

    request->review = review;
    gboolean has_run = aj_supervise(request, outcome, error);

    aj_listing_stop(lister);
    ending.may_ask = is_at_terminal && has_run && request->refusals == NULL &&
                     (outcome->signal == 0 || outcome->signal_from_keyboard);
    ending.is_quiet = request->quiet || request->starter != NULL ||
                      (!has_run && outcome->status == AJ_EXIT_FAILED);
    aj_review_command_conclude(invocation, review, &ending);
    return has_run;
}

static gboolean check_can_learn(const AjPlan *plan, GError **error)
{
    g_autoptr(GError) cause = NULL;

    /* learn traces the jail's calls, and looks each path up in the jail's own root. */
    if (!(plan->features & AJ_HAS_VISIBLE_CALLS) || !(plan->features & AJ_HAS_MOUNTS))
        return aj_fail(error, "learn cannot tell what is refused without namespaces; allow them, "
                              "or use agentjail why");
    return !aj_probe_listener_is_taken(&cause) ||
           aj_fail(error, "learn needs a seccomp listener: %s", cause->message);
}

static gboolean start_secrets(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    /* A file that could not be read for a passing reason would be hidden for the whole run. */
    if (!aj_secrets_start(plan, inputs, inputs->warnings, error) || !aj_lookup_error_check(error))
        return FALSE;
    for (guint i = 0; i < inputs->warnings->len; i++)
        aj_say("warning: %s", (const char *)inputs->warnings->pdata[i]);
    return TRUE;
}

static GString *copy_policy(const AjPlan *plan, const AjRunInputs *inputs)
{
    g_autoptr(AjView) view = aj_view_from_plan(plan, inputs->secrets, inputs->warnings);

    return aj_view_write_copy(view);
}

static gboolean run(AjInvocation *invocation, AjArguments *arguments, AjRefusals *refusals,
                    const AjStarter *starter, AjOutcome *outcome, GError **error)
{
    const char *profile =
        arguments->after_separator || *arguments->rest == NULL ? NULL : *arguments->rest++;

    *outcome = (AjOutcome){ .status = AJ_EXIT_FAILED };
    if (!prepare(invocation, arguments, profile, starter != NULL, error) ||
        (refusals != NULL && !check_can_learn(invocation->plan, error)))
        return FALSE;

    g_autoptr(AjSecretTable) secrets = aj_secret_table_new();
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_auto(AjRunInputs) inputs = { .environment = g_strdupv(invocation->plan->environment),
                                   .warnings = warnings,
                                   .secrets = secrets };
    g_autoptr(AjLogins) logins = inputs.logins = aj_logins_new(invocation->plan, secrets, error);
    if (logins == NULL || !start_secrets(invocation->plan, &inputs, error))
        return FALSE;

    g_autoptr(AjKeeperLink) keeper = aj_keeper_link_new(invocation->plan, &inputs, error);
    if (keeper == NULL)
        return FALSE;

    const AjRule *install = aj_policy_setting(invocation->policy, AJ_SETTING_INSTALL);
    g_autofree char *home_name = name_persistent_home(arguments, profile, &invocation->context);
    g_autofree char *hint =
        profile == NULL ? NULL
                        : aj_profile_word_hint_at_options(profile, arguments, invocation->policy);
    AjRunRequest request = {
        .plan = invocation->plan,
        .backend = invocation->backend,
        .inputs = &inputs,
        .copy_policy = copy_policy,
        .keeper = keeper,
        .store = &invocation->store,
        .refusals = refusals,
        .name = arguments->name,
        .profile = home_name,
        .install_hint = profile != NULL && install != NULL ? install->value : NULL,
        .failure_hint = hint,
        .broker_program = invocation->broker_program,
        .prompt_program = invocation->prompt_program,
        .starter = starter,
        .has_options = arguments->policy_options->len > 0 || arguments->no_project_profile ||
                       arguments->profiles->len > (profile == NULL ? 1 : 0),
        .quiet = arguments->quiet,
    };

    if (invocation->plan->overlaid->len == 0 && !request.quiet)
        aj_review_command_remind(invocation);
    return invocation->plan->overlaid->len > 0
               ? supervise_under_review(invocation, &request, outcome, error)
               : aj_supervise(&request, outcome, error);
}

gboolean aj_run(AjInvocation *invocation, AjArguments *arguments, AjRefusals *refusals,
                AjOutcome *outcome, GError **error)
{
    return run(invocation, arguments, refusals, NULL, outcome, error);
}

gboolean aj_run_started(AjInvocation *invocation, AjArguments *arguments, const AjStarter *starter,
                        AjOutcome *outcome, GError **error)
{
    return run(invocation, arguments, NULL, starter, outcome, error);
}

int aj_cli_run(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    AjOutcome outcome;

    if (aj_run(&invocation, arguments, NULL, &outcome, error) && outcome.signal != 0)
        aj_run_reraise_signal(&outcome);
    return outcome.status;
}
