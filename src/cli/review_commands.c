#include "cli/review_commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/patch_printer.h"
#include "cli/probes.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "host/namespaces.h"
#include "protocol/parse_client.h"
#include "review/overlay.h"
#include "review/review.h"

enum {
    MOST_FILES = 10,
    MOST_OF_A_KIND = 5,
};

gboolean aj_review_command_gain_access(GError **error)
{
    /* AppArmor would let the namespace be made, and then leave us in it with no ids. */
    return (aj_namespaces_are_restricted() && !aj_probe_has_namespaces()) ||
           aj_namespaces_override_file_modes(error);
}

static void print_summary(const AjReport *report)
{
    const GArray *commits = report->history.commits;
    g_autoptr(GPtrArray) remarks = aj_report_remarks(report, MOST_OF_A_KIND);

    aj_say("the project is unchanged; under review:");
    for (guint i = 0; i < MIN(report->listed->len, MOST_FILES); i++) {
        const AjChange *change = report->listed->pdata[i];
        g_autofree char *name = aj_report_name(change);

        aj_say("    %-8s %s%s", aj_report_verb(change), name,
               change->kind == AJ_CHANGE_WATCHED ? " (watched)" : "");
    }
    if (report->listed->len > MOST_FILES)
        aj_say("    and %u more files", report->listed->len - MOST_FILES);

    for (guint i = 0; i < MIN(commits->len, MOST_OF_A_KIND); i++) {
        const AjCommit *commit = &g_array_index(commits, AjCommit, i);
        int length = (int)strcspn(commit->message, "\n");

        aj_say("    commit   %.12s %.*s", commit->id, MIN(length, 100), commit->message);
    }
    if (commits->len > MOST_OF_A_KIND)
        aj_say("    and %u more commits", commits->len - MOST_OF_A_KIND);
    for (guint i = 0; i < remarks->len; i++)
        aj_say("    %s", (const char *)remarks->pdata[i]);
    aj_say(
        "see it with agentjail diff, keep it with agentjail apply, drop it with agentjail discard");
}

/* The run closed our standard input and output, so that a pipe to or from the jail could end. */
static gboolean regain_terminal(void)
{
    aj_autofd int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);

    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp() && dup2(terminal, STDIN_FILENO) >= 0 &&
           dup2(terminal, STDOUT_FILENO) >= 0;
}

static gboolean is_choice(const char *line, const char *word, const char *letter)
{
    return g_ascii_strcasecmp(line, word) == 0 || g_ascii_strcasecmp(line, letter) == 0;
}

static gboolean offer_choice(AjInvocation *invocation, AjReview *review, const AjReport *report,
                             GError **error)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    char line[32];

    do {
        aj_ask_line("diff (d), apply (a), discard (x) or later (Enter)?", line, sizeof line);
        if (is_choice(line, "apply", "a"))
            return aj_review_command_apply(invocation, review, all, FALSE, error);
        if (is_choice(line, "discard", "x"))
            return aj_review_command_discard(&invocation->store, review, FALSE, error);
        if (is_choice(line, "diff", "d") && !aj_print_patch(report, error))
            return FALSE;
    } while (*line != '\0' && !is_choice(line, "later", "l"));
    return TRUE;
}

static gboolean conclude(AjInvocation *invocation, AjReview *review, const AjReviewEnding *ending,
                         GError **error)
{
    aj_autofd int index = ending->index;

    if (review->runs->len == 0 || aj_overlay_is_empty(review))
        return aj_review_drop(review, error);
    aj_process_release_signals();
    /* Forget any failure of the parser during the run, where it already counted as a no. */
    aj_parse_check(NULL);

    g_autoptr(AjChanges) changes = aj_review_command_gain_access(error)
                                       ? aj_review_record(review, aj_fd_steal(&index), NULL, error)
                                       : NULL;
    if (changes == NULL)
        return FALSE;
    if (aj_changes_are_empty(changes))
        return aj_review_drop(review, error);
    if (ending->is_quiet)
        return TRUE;

    g_autoptr(AjReport) report = aj_report_new(changes, NULL, error);
    if (report == NULL)
        return FALSE;
    print_summary(report);
    return !ending->may_ask || !regain_terminal() ||
           offer_choice(invocation, review, report, error);
}

void aj_review_command_conclude(AjInvocation *invocation, AjReview *review,
                                const AjReviewEnding *ending)
{
    g_autoptr(GError) error = NULL;

    if (!conclude(invocation, review, ending, &error))
        aj_say("%s", error->message);
    fflush(stdout);
}

void aj_review_command_remind(const AjInvocation *invocation)
{
    if (aj_review_exists(&invocation->store, invocation->project))
        aj_say("this project has an unsettled review, which this run does not see; add --review to "
               "go on with it, or settle it with agentjail apply or agentjail discard");
}
