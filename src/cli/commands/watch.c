#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/commands/answer.h"
#include "cli/invocation.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "policy/signing.h"
#include "store/askers.h"

enum {
    /* The pause between questions, so that a key meant for one cannot answer the next. */
    PAUSE_US = 700000,
    /* A killed jail leaves its question behind, so the one on the screen is checked this often. */
    RECHECK_MS = 1000,
};

static const struct {
    char key;
    AjChoice choice;
    const char *outcome;
} keys[] = {
    { 'y', AJ_CHOICE_ALLOW_RUN, "allowed for this run" },
    { 'o', AJ_CHOICE_ALLOW_ONCE, "allowed once" },
    { 'a', AJ_CHOICE_ALLOW_ALWAYS, "allowed from now on" },
    { 'n', AJ_CHOICE_DENY_RUN, "denied for this run" },
    { 'd', AJ_CHOICE_DENY_ALWAYS, "denied from now on" },
};

typedef struct {
    const AjStore *store;
    GPtrArray *shown; /* the askers of the question on the screen, or NULL */
    gint64 next_at;
} Watch;

static const char *member(GHashTable *question, const char *key)
{
    return g_hash_table_lookup(question, key);
}

/* A grant lasts until it is revoked, and a no to a request is never kept. */
static const char *list_keys(const char *kind)
{
    if (g_strcmp0(kind, "change") == 0)
        return "  [y] put it in place  [n] leave it in quarantine";
    if (g_strcmp0(kind, "grant") == 0 || g_strcmp0(kind, "publish") == 0)
        return "  [y] allow (this run)  [a] always (this project)  [n] deny";
    return "  [y] allow (this run)  [o] once  [a] always (this project)  [n] deny  [d] deny always";
}

static void show(Watch *watch, GPtrArray *askers)
{
    GHashTable *question = aj_askers_newest(askers);
    const char *kind = member(question, "kind");
    const char *subject = member(question, "subject");
    const char *verb = g_strcmp0(kind, "command") == 0                     ? "Run any"
                       : g_strcmp0(kind, "change") == 0                    ? "Keep the change to"
                       : g_strcmp0(kind, "http") == 0                      ? "Send any"
                       : g_strcmp0(kind, "grant") == 0                     ? "Grant"
                       : g_strcmp0(kind, "publish") == 0                   ? "Publish port"
                       : g_strcmp0(kind, "service") != 0                   ? "Connect to"
                       : g_strcmp0(subject, "clipboard") == 0              ? "Paste from the"
                       : subject != NULL && aj_signing_is_subject(subject) ? "Sign with"
                                                                           : "Open links in";
    AjTable *table = aj_table_new();

    watch->shown = g_ptr_array_ref(askers);
    tcflush(STDIN_FILENO, TCIFLUSH);
    putchar('\n');
    aj_print_row({ verb, AJ_STYLE_STRONG }, { subject, AJ_STYLE_UNSURE });
    for (guint i = 0; i < askers->len; i++) {
        g_autofree char *asker = aj_answer_name_asker(askers->pdata[i]);

        aj_table_add(table, { "  project", AJ_STYLE_FAINT }, AJ_PLAIN(asker));
        aj_table_add(table, { "  asked by", AJ_STYLE_FAINT },
                     AJ_PLAIN(member(askers->pdata[i], "program")));
    }
    if (member(question, "detail") != NULL)
        aj_table_add(table, { "  for", AJ_STYLE_FAINT }, AJ_PLAIN(member(question, "detail")));
    aj_table_finish(table);
    g_autoptr(GString) choices = g_string_new(list_keys(kind));

    if (member(askers->pdata[0], "scope") != NULL)
        g_string_replace(choices, "this project", "all projects", 0);
    puts(choices->str);
}

static void conclude(Watch *watch, const char *outcome, AjStyle style)
{
    aj_print_row(AJ_PLAIN("  ->"), { outcome, style });
    g_clear_pointer(&watch->shown, g_ptr_array_unref);
    watch->next_at = g_get_monotonic_time() + PAUSE_US;
}

/* Whether an open question has the same value for `key` as the one on the screen. */
static gboolean has_equal(const Watch *watch, const GPtrArray *questions, const char *key)
{
    const char *shown = member(aj_askers_newest(watch->shown), key);

    for (guint i = 0; shown != NULL && i < questions->len; i++)
        if (g_strcmp0(member(aj_askers_newest(questions->pdata[i]), key), shown) == 0)
            return TRUE;
    return FALSE;
}

/* Returns how many milliseconds may pass before the next refresh, or -1. */
static int refresh(Watch *watch)
{
    g_autoptr(GPtrArray) questions = aj_askers_merge(watch->store);

    if (watch->shown != NULL && !has_equal(watch, questions, "id"))
        conclude(watch,
                 has_equal(watch, questions, "topic") ? "the jails that ask this have changed"
                                                      : "answered elsewhere, or no longer asked",
                 AJ_STYLE_FAINT);
    if (watch->shown == NULL && questions->len > 0 && g_get_monotonic_time() >= watch->next_at)
        show(watch, questions->pdata[0]);
    fflush(stdout);

    if (watch->shown != NULL)
        return RECHECK_MS;
    return questions->len > 0 ? (int)MAX(watch->next_at - g_get_monotonic_time(), 0) / 1000 + 1
                              : -1;
}

static void press(Watch *watch, char key)
{
    for (gsize i = 0; i < G_N_ELEMENTS(keys) && watch->shown != NULL; i++) {
        g_autoptr(GError) error = NULL;
        const char *kind = member(aj_askers_newest(watch->shown), "kind");
        gboolean is_change = g_strcmp0(kind, "change") == 0;

        if (keys[i].key != key || strstr(list_keys(kind), (char[]){ '[', key, '\0' }) == NULL)
            continue;
        if (aj_answer_send(watch->store, watch->shown, AJ_CONTROL_ANSWER_FROM_WATCH, keys[i].choice,
                           &error))
            conclude(watch,
                     !is_change   ? keys[i].outcome
                     : key == 'y' ? "put in place"
                                  : "left in quarantine",
                     keys[i].choice >= AJ_CHOICE_ALLOW_ONCE ? AJ_STYLE_GOOD : AJ_STYLE_BAD);
        else
            conclude(watch, error->message, AJ_STYLE_BAD);
    }
}

static void serve(Watch *watch, int changes)
{
    aj_autofd int interruptions = aj_process_open_interruptions();
    struct pollfd waits[] = {
        { STDIN_FILENO, POLLIN, 0 },
        { changes, POLLIN, 0 },
        { interruptions, POLLIN, 0 },
    };
    char input[4096];

    while (poll(waits, G_N_ELEMENTS(waits), refresh(watch)) >= 0) {
        if (waits[2].revents != 0 ||
            (waits[1].revents != 0 && read(changes, input, sizeof input) < 0))
            return;
        if (waits[0].revents == 0)
            continue;

        /* More than one byte at once is a paste or a cursor key, and not an answer. */
        gssize length = read(STDIN_FILENO, input, sizeof input);
        if (length <= 0 || (length == 1 && (input[0] == 'q' || input[0] == '\004')))
            return;
        if (length == 1)
            press(watch, g_ascii_tolower(input[0]));
    }
}

/* An eBPF gate refuses an `ask` by itself until it is told that somebody can answer. */
static void announce(const AjStore *store)
{
    g_autoptr(GPtrArray) runs = aj_live_runs(store);

    for (guint i = 0; i < runs->len; i++) {
        aj_autofd int control = aj_live_connect(store, runs->pdata[i]);

        aj_frame_send(control, &(AjFrame){ .kind = AJ_CONTROL_WATCHING }, -1, MSG_DONTWAIT);
    }
}

static gboolean watch_questions(const AjStore *store, GError **error)
{
    Watch watch = { store, NULL, 0 };
    struct termios saved;
    sigset_t all;

    if (tcgetattr(STDIN_FILENO, &saved) < 0)
        return aj_fail(error,
                       "watch needs a terminal; elsewhere use agentjail pending, approve and deny");

    aj_autofd int presence =
        aj_store_create(store, error) ? aj_live_begin_watching(store, error) : -1;
    aj_autofd int changes = inotify_init1(IN_CLOEXEC);
    if (presence < 0)
        return FALSE;
    if (changes < 0 ||
        inotify_add_watch(changes, store->paths[AJ_STORE_RUNTIME], IN_MOVED_TO | IN_DELETE) < 0)
        return aj_fail_errno(error, "cannot watch %s", store->paths[AJ_STORE_RUNTIME]);

    announce(store);

    struct termios single_keys = saved;
    single_keys.c_lflag &= ~(ICANON | ECHO);
    single_keys.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &single_keys);
    /* A suspended watcher would keep every jail waiting for an answer, so block Ctrl-Z too. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    aj_print_row(
        { "Questions from all your jails appear here. Press q to leave.", AJ_STYLE_FAINT });
    serve(&watch, changes);
    g_clear_pointer(&watch.shown, g_ptr_array_unref);
    tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    return TRUE;
}

int aj_cli_watch(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    (void)arguments;
    return aj_invocation_init_store(&invocation, error) && watch_questions(&invocation.store, error)
               ? 0
               : AJ_EXIT_FAILED;
}
