#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/commands/run.h"
#include "cli/project.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "learn/suggestions.h"
#include "learn/variables.h"
#include "policy/reader.h"
#include "policy/source.h"

static void print_json(const AjSuggestion *suggestion)
{
    g_autoptr(GString) json = g_string_new(NULL);
    g_autofree char *line = suggestion->warning == NULL ? aj_suggestion_format(suggestion) : NULL;

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "section", aj_section_name(suggestion->section));
    aj_json_string(json, "subject", suggestion->subject);
    aj_json_string(json, "verdict", line != NULL ? aj_verdict_name(suggestion->verdict) : NULL);
    aj_json_string(json, "line", line);
    aj_json_string(json, "warning", suggestion->warning);
    aj_json_open(json, "programs", '[');
    for (guint i = 0; i < suggestion->programs->len; i++)
        aj_json_string(json, NULL, suggestion->programs->pdata[i]);
    aj_json_close(json, ']');
    aj_json_close(json, '}');
    puts(json->str);
}

static gboolean has_subject(const GPtrArray *rules, const AjRule *like)
{
    for (guint i = 0; rules != NULL && i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->section == like->section && strcmp(rule->subject, like->subject) == 0)
            return TRUE;
    }
    return FALSE;
}

/* Comments out each old line that a new one replaces, such as a `read` that becomes `write`. */
static void comment_out_replaced(GString *text, const GString *lines, const char *path,
                                 const AjContext *context)
{
    g_autoptr(GPtrArray) old =
        aj_read_profile(text->str, text->len, path, AJ_LAYER_PROJECT, context, NULL);
    g_autoptr(GPtrArray) added =
        aj_read_profile(lines->str, lines->len, path, AJ_LAYER_PROJECT, context, NULL);

    for (guint i = 0; old != NULL && i < old->len; i++) {
        const AjRule *rule = old->pdata[i];
        gsize start = 0;

        if (!has_subject(added, rule))
            continue;
        for (guint line = 1; line < rule->origin.line && start < text->len; line++)
            start += strcspn(text->str + start, "\n") + 1;
        g_string_insert(text, (gssize)MIN(start, text->len), "# ");
    }
}

/* Returns the project's file, which must be as this run trusted it, with the new lines added. */
static GString *add_lines(const AjInvocation *invocation, const char *path, GPtrArray *suggestions,
                          GError **error)
{
    const GPtrArray *sources = invocation->policy->project_sources;
    const GString *trusted = sources->len > 0 ? ((const AjSource *)sources->pdata[0])->text : NULL;
    g_autoptr(GString) present = aj_tree_read(AT_FDCWD, path, AJ_MAX_PROFILE_BYTES);

    if (present == NULL ? errno != ENOENT
                        : trusted == NULL || !g_string_equal(present, trusted) ||
                              !g_utf8_validate_len(present->str, present->len, NULL)) {
        aj_fail(
            error,
            "%s is a link, is not UTF-8, or is not what this run trusted; add the lines yourself",
            path);
        return NULL;
    }

    g_autoptr(GString) text = present != NULL ? g_steal_pointer(&present) : g_string_new(NULL);
    g_autoptr(GString) lines = aj_suggestions_format(suggestions);
    comment_out_replaced(text, lines, path, &invocation->context);
    g_string_append_printf(text, "%s%s",
                           text->len == 0                      ? ""
                           : g_str_has_suffix(text->str, "\n") ? "\n"
                                                               : "\n\n",
                           lines->str);

    g_autoptr(GPtrArray) rules =
        aj_read_profile(text->str, text->len, path, AJ_LAYER_PROJECT, &invocation->context, error);
    if (rules == NULL)
        aj_error_add_cure(error, "nothing was saved");
    return rules != NULL ? g_steal_pointer(&text) : NULL;
}

static gboolean save(const AjInvocation *invocation, GPtrArray *suggestions, GError **error)
{
    g_autofree char *path = g_build_filename(invocation->project, AJ_PROJECT_FILE, NULL);
    aj_autofd int project = aj_tree_open(AT_FDCWD, invocation->project, O_PATH | O_DIRECTORY);
    struct stat status = { .st_mode = DEFFILEMODE };

    for (guint i = suggestions->len; i > 0; i--)
        if (((const AjSuggestion *)suggestions->pdata[i - 1])->warning != NULL)
            g_ptr_array_remove_index(suggestions, i - 1);
    if (suggestions->len == 0)
        return TRUE;

    g_autoptr(GString) text = add_lines(invocation, path, suggestions, error);
    if (text == NULL)
        return FALSE;
    stat(path, &status);
    if (!aj_tree_replace(project, AJ_PROJECT_FILE, status.st_mode & ACCESSPERMS,
                         aj_tree_fill_from_text, text))
        return aj_fail_errno(error, "cannot write %s", path);
    aj_say("added %u line%s to %s", suggestions->len, suggestions->len == 1 ? "" : "s", path);

    AjContext context = invocation->context;
    context.project_file = path;

    g_autoptr(GPtrArray) trusted =
        aj_consent_obtain(&invocation->store, &context, AJ_TRUST_OFFER, NULL, error);
    return trusted != NULL;
}

static void print(const GPtrArray *suggestions, const AjRefusals *refusals, gboolean as_json)
{
    g_autoptr(GString) text = aj_suggestions_format(suggestions);

    for (guint i = 0; as_json && i < suggestions->len; i++)
        print_json(suggestions->pdata[i]);
    if (!as_json)
        fputs(text->str, stdout);
    fflush(stdout);
    if (suggestions->len == 0)
        aj_say("nothing was refused that a profile line would allow");
    if (refusals->has_overflowed)
        aj_say("too much was refused to follow it all; grant this, and learn again");
}

int aj_cli_learn(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(AjRefusals) refusals = aj_refusals_new();
    aj_autofd int input = isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    aj_autofd int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    AjOutcome outcome;

    /* Standard output gets only the suggested lines, so it can be redirected to a file. */
    if (output < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        aj_fail_errno(error, "cannot send the command's output to standard error");
        return AJ_EXIT_FAILED;
    }
    if (!aj_run(&invocation, arguments, refusals, &outcome, error) &&
        outcome.status == AJ_EXIT_FAILED)
        return AJ_EXIT_FAILED;

    aj_process_release_signals();
    aj_variables_find_missed(invocation.plan, refusals);

    g_autoptr(GPtrArray) suggestions = aj_suggestions_make(refusals, invocation.plan);
    dup2(output, STDOUT_FILENO);
    if (input >= 0)
        dup2(input, STDIN_FILENO);
    print(suggestions, refusals, arguments->json);
    if (!arguments->save)
        return outcome.status;

    /* Report the run's error now, since saving may set another. */
    if (*error != NULL)
        aj_say("%s", (*error)->message);
    g_clear_error(error);
    return save(&invocation, suggestions, error) ? outcome.status : AJ_EXIT_FAILED;
}
