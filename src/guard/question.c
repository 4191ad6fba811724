#include "guard/question.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include "changes/differ.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "guard/aside.h"

enum {
    MAX_NAMES = 4,
    MAX_SHOWN_FILES = 100,
    MAX_SHOWN_BYTES = 64 * 1024,
    MAX_DETAIL = 1200,
};

typedef struct {
    gboolean is_over;
    AjAnswer answer;
} Wait;

static GPtrArray *list_changes(const AjHeld *held, const char *run)
{
    GPtrArray *changes = g_ptr_array_new();

    for (guint i = 0; i < held->changes->len; i++)
        if (strcmp(((const AjHeldChange *)held->changes->pdata[i])->run, run) == 0)
            g_ptr_array_add(changes, held->changes->pdata[i]);
    return changes;
}

static char *name_changes(const AjHeld *held, const GPtrArray *changes)
{
    GString *names = g_string_new(NULL);
    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
    guint others = 0;

    for (guint i = 0; i < changes->len; i++) {
        const AjHeldChange *change = changes->pdata[i];
        g_autofree char *name =
            aj_text_escape_short(aj_path_shorten(change->path, held->project), 200);
        g_autofree char *note = aj_text_escape_short(change->note, 600);

        if (!g_hash_table_add(named, change->path))
            continue;
        /* A note can tell of a remote that is disabled, so it is not left out. */
        if (g_hash_table_size(named) > MAX_NAMES && change->kind != AJ_HELD_CONFIG) {
            others++;
            continue;
        }
        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", name);
        if (*note != '\0')
            g_string_append_printf(names, " (%s)", note);
    }
    if (others > 0)
        g_string_append_printf(names, " and %u more", others);
    return g_string_free(names, FALSE);
}

char *aj_describe_held(const AjHeld *held, const char *run)
{
    g_autoptr(GPtrArray) changes = list_changes(held, run);
    g_autofree char *names = name_changes(held, changes);

    return changes->len == 0
               ? NULL
               : g_strdup_printf("%s changed during the run, and could run code outside the jail, "
                                 "so the change is in quarantine; if it is yours or you want it: "
                                 "agentjail restore --quarantined",
                                 names);
}

/* Returns NULL for what cannot be shown as lines of text. */
static GString *read_version(const AjHeld *held, const AjHeldChange *change, AjHeldSide side)
{
    g_autofree char *file = aj_held_file(held, change, side);
    g_autofree char *target = g_file_read_link(file, NULL);

    if (*change->digests[side] == '\0')
        return g_string_new(NULL);
    if (target != NULL)
        return g_string_append_c(g_string_prepend(g_string_new(target), "a link to "), '\n');

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, file, MAX_SHOWN_BYTES);
    return text != NULL && strlen(text->str) == text->len ? g_steal_pointer(&text) : NULL;
}

/* Only the line that names a file starts with neither "+", "-", "@", "\" nor a space. */
static void add_diff(GPtrArray *lines, AjDiffer *differ, const AjHeld *held,
                     const AjHeldChange *change)
{
    guint old_mode = (guint)g_ascii_strtoull(change->digests[AJ_HELD_BASE], NULL, 8);
    guint new_mode = (guint)g_ascii_strtoull(change->digests[AJ_HELD_WANTED], NULL, 8);
    g_autofree char *modes =
        old_mode == 0 || new_mode == 0 || old_mode == new_mode
            ? g_strdup("")
            : g_strdup_printf(" (mode %o to %o)", old_mode & ACCESSPERMS, new_mode & ACCESSPERMS);
    g_autoptr(GString) before = read_version(held, change, AJ_HELD_BASE);
    g_autoptr(GString) after = read_version(held, change, AJ_HELD_WANTED);
    g_autoptr(GString) hunks = before == NULL || after == NULL
                                   ? NULL
                                   : aj_differ_compare(differ, AJ_DIFF_HUNKS, before, after, NULL);
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);

    g_ptr_array_add(lines, g_strdup_printf("%s %s%s:",
                                           *change->digests[AJ_HELD_WANTED] == '\0' ? "removed"
                                           : *change->digests[AJ_HELD_BASE] == '\0' ? "created"
                                                                                    : "changed",
                                           aj_path_shorten(change->path, held->project), modes));
    if (hunks == NULL && *change->digests[AJ_HELD_WANTED] != '\0')
        g_ptr_array_add(lines, g_strconcat("\\ It cannot be shown here; see ", file, NULL));

    g_auto(GStrv) parts = g_strsplit(hunks != NULL ? hunks->str : "", "\n", -1);
    for (char **part = parts; *part != NULL; part++)
        if (**part != '\0')
            g_ptr_array_add(lines, g_strdup(*part));
}

/* The lines are not escaped yet. */
static GPtrArray *make_diff(const AjHeld *held, const GPtrArray *changes)
{
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, NULL);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < MIN(changes->len, MAX_SHOWN_FILES); i++)
        add_diff(lines, differ, held, changes->pdata[i]);
    if (changes->len > MAX_SHOWN_FILES)
        g_ptr_array_add(lines, g_strdup_printf("and %u more files, which are in %s",
                                               changes->len - MAX_SHOWN_FILES, held->directory));
    return lines;
}

static void on_answer(AjAnswer answer, gpointer data)
{
    *(Wait *)data = (Wait){ TRUE, answer };
}

static gboolean on_time_limit(gpointer wait)
{
    on_answer((AjAnswer){ .by = "timeout" }, wait);
    return G_SOURCE_CONTINUE;
}

static gboolean on_interruption(int fd, GIOCondition condition, gpointer wait)
{
    (void)fd, (void)condition;
    on_answer((AjAnswer){ .by = "nobody" }, wait);
    return G_SOURCE_CONTINUE;
}

static gboolean on_line(int terminal, GIOCondition condition, gpointer wait)
{
    char line[32] = "";
    gssize length = read(terminal, line, sizeof line - 1);

    (void)condition;
    g_strstrip(line);
    on_answer((AjAnswer){ length > 0 && aj_text_matches("(?i)y|yes", line), .by = "terminal" },
              wait);
    return G_SOURCE_CONTINUE;
}

static void wait_for_answer(const AjAsking *asking, Wait *wait)
{
    aj_autofd int interruptions = aj_process_open_interruptions();
    guint watch =
        interruptions < 0 ? 0 : g_unix_fd_add(interruptions, G_IO_IN, on_interruption, wait);

    while (!wait->is_over && !*asking->stop_wanted)
        g_main_context_iteration(NULL, TRUE);
    g_clear_handle_id(&watch, g_source_remove);
}

static AjAnswer ask_on_terminal(const AjDecider *decider, const AjAsking *asking, int terminal,
                                const GPtrArray *lines)
{
    gint64 limit = aj_policy_number(aj_decider_policy(decider), AJ_SETTING_ASK_TIMEOUT);
    Wait wait = { .answer.by = "nobody" };

    aj_say("programs outside the jail run or obey these files, which changed during the run, "
           "perhaps by your own hand:");
    for (guint i = 0; i < lines->len; i++) {
        g_auto(GStrv) parts = g_strsplit(lines->pdata[i], "\t", -1);
        g_autofree char *line = g_strjoinv("    ", parts);

        aj_say("  %s", line);
    }
    /* Drop pending input: it may be typed ahead, or a terminal's reply that a jail provoked. */
    tcflush(terminal, TCIFLUSH);
    g_printerr("agentjail: put these changes in place? [y/N] ");

    guint input = g_unix_fd_add(terminal, G_IO_IN | G_IO_HUP, on_line, &wait);
    guint timer = limit <= 0 || limit > G_MAXINT ? 0 : g_timeout_add(limit, on_time_limit, &wait);

    wait_for_answer(asking, &wait);
    g_source_remove(input);
    g_clear_handle_id(&timer, g_source_remove);
    if (strcmp(wait.answer.by, "terminal") != 0)
        g_printerr("\n");
    return wait.answer;
}

static AjAnswer ask_elsewhere(const AjDecider *decider, const AjAsking *asking, const char *names,
                              const GPtrArray *lines)
{
    g_autoptr(GString) diff = g_string_new(NULL);
    Wait wait = { .answer.by = "nobody" };

    for (guint i = 0; i < lines->len; i++)
        if (strchr(" @", *(const char *)lines->pdata[i]) == NULL)
            g_string_append_printf(diff, "%s%s", diff->len > 0 ? " | " : "",
                                   (const char *)lines->pdata[i]);

    g_autofree char *detail = aj_text_escape_short(diff->str, MAX_DETAIL);
    aj_questions_ask(
        decider->questions,
        &(AjQuery){ AJ_SECTION_FILESYSTEM, names, "the jail, or you", .detail = detail }, on_answer,
        &wait);
    wait_for_answer(asking, &wait);
    aj_questions_refuse_all(decider->questions);
    return wait.answer;
}

/* The run has closed our standard input, so that a pipe to the jail could end. */
static int open_terminal(const AjAsking *asking)
{
    aj_autofd int fd = asking->has_terminal ? open("/dev/tty", O_RDWR | O_CLOEXEC) : -1;

    return fd >= 0 && tcgetpgrp(fd) == getpgrp() ? aj_fd_steal(&fd) : -1;
}

/* Frees `held` before it waits, since other runs need the list. */
static AjAnswer ask(AjDecider *decider, const AjAsking *asking, AjHeld *taken)
{
    g_autoptr(AjHeld) held = taken;
    g_autoptr(GPtrArray) changes = list_changes(held, decider->run->id);

    if (changes->len == 0 || asking == NULL ||
        aj_policy_number(aj_decider_policy(decider), AJ_SETTING_ASK) == AJ_ASK_NEVER)
        return (AjAnswer){ .by = "nobody" };

    /* The jail's own questions have lost their point. */
    aj_questions_refuse_all(decider->questions);

    aj_autofd int terminal = open_terminal(asking);
    if (terminal < 0 && !aj_questions_can_ask(decider->questions))
        return (AjAnswer){ .by = "nobody" };

    g_autoptr(GPtrArray) lines = make_diff(held, changes);
    g_autofree char *names = name_changes(held, changes);

    g_clear_pointer(&held, aj_held_free);
    return terminal >= 0 ? ask_on_terminal(decider, asking, terminal, lines)
                         : ask_elsewhere(decider, asking, names, lines);
}

static gboolean conclude(AjDecider *decider, const AjAsking *asking, GError **error)
{
    const AjRunContext *run = decider->run;
    const char *project = run->plan->policy->context->project;
    g_autoptr(AjHeld) held = aj_held_open(run->store, project, FALSE, error);

    if (held == NULL || held->changes->len == 0)
        return held != NULL;

    AjAnswer answer = ask(decider, asking, g_steal_pointer(&held));
    if ((held = aj_held_open(run->store, project, FALSE, error)) == NULL)
        return FALSE;

    g_autoptr(GPtrArray) changes = list_changes(held, run->id);
    g_autoptr(GPtrArray) done = g_ptr_array_new_with_free_func(g_free);
    gboolean is_sound = !answer.allowed || aj_put_in_place(held, changes, done, error);
    g_autoptr(GPtrArray) left = list_changes(held, run->id);
    g_autofree char *line = aj_describe_held(held, run->id);

    for (guint i = 0; i < done->len; i++)
        aj_audit_record(decider->audit,
                        &(AjEvent){ "protect", done->pdata[i], AJ_VERDICT_ALLOW,
                                    .reason = "was put in place", .answered_by = answer.by });
    for (guint i = 0; i < left->len; i++)
        aj_audit_record(decider->audit,
                        &(AjEvent){ "protect", ((const AjHeldChange *)left->pdata[i])->path,
                                    .reason = "is in quarantine", .answered_by = answer.by });
    if (line != NULL)
        aj_summary_add_warning(decider->summary, "%s", line);
    return is_sound;
}

void aj_ask_about_held(AjDecider *decider, const AjAsking *asking)
{
    g_autoptr(GError) error = NULL;

    if (!conclude(decider, asking, &error))
        aj_summary_add_warning(decider->summary, "%s", error->message);
}
