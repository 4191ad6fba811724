#include "net/port_questions.h"

#include "decide/grants.h"
#include "net/port_hints.h"
#include "policy/change.h"
#include "policy/ports.h"
#include "store/kept.h"

enum {
    SHORTEST_WAIT_S = 2,
    LONGEST_WAIT_S = 128,
    LONGEST_PAUSE_S = 32,
    MAX_OPEN = 3,     /* leaves room for the questions that a program waits for */
    MAX_UNWANTED = 6, /* a run asks no more once this many questions have got no yes */
    MAX_SERVERS = 1024,
};

/* A port that is being asked about, or soon may be. */
typedef struct {
    AjPortQuestions *asker;
    guint16 port;
    char subject[sizeof "65535"];
    gint64 since;
    gboolean is_asked;
    gboolean is_answered;
    gboolean was_missing;
} Server;

struct AjPortQuestions {
    AjDecider *decider;
    AjPorts *ports;
    GPtrArray *servers;
    GHashTable *unwanted; /* the ports whose question got no yes */
    GHashTable *deferred; /* port → the second until which another question covers it */
    guint open;
    guint wait_s;  /* how long a server must have listened before it is asked about */
    guint pause_s; /* between two looks at the servers */
    guint timer;   /* 0 while there are none */
};

static gsize now_s(void)
{
    return g_get_monotonic_time() / G_USEC_PER_SEC;
}

static AjQuery make_query(const Server *server)
{
    return (AjQuery){ AJ_SECTION_PORTS, server->subject, "", .is_grant = TRUE };
}

static gboolean may_ask(const AjPortQuestions *asker, guint16 port)
{
    const AjRule *rule = aj_port_rule_find(aj_decider_policy(asker->decider), port);

    /* The kernel assigns high ports by itself, as to a test's server or to a login's callback. */
    if (rule == NULL || rule->verdict != AJ_VERDICT_ASK ||
        (rule->number == 0 && port >= AJ_FIRST_EPHEMERAL_PORT))
        return FALSE;
    return !g_hash_table_contains(asker->unwanted, GUINT_TO_POINTER(port));
}

static gboolean publish(const Server *server, AjAnswer answer, GError **error)
{
    AjDecider *decider = server->asker->decider;
    g_autoptr(AjRule) rule = aj_read_grant(AJ_SECTION_PORTS, server->subject, "publish",
                                           aj_decider_policy(decider)->context, error);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();

    g_ptr_array_add(rules, rule);
    return rule != NULL &&
           aj_grants_add(decider->grants, rules,
                         &(AjGrantTerms){ answer.by, .always = answer.is_always }, error);
}

/* The user is about to open the port, and must not be left to guess where it is. */
static gboolean accept_yes(const Server *server, AjAnswer answer)
{
    AjDecider *decider = server->asker->decider;
    g_autoptr(GError) error = NULL;
    g_autofree char *news = NULL;

    if (!publish(server, answer, &error)) {
        news = g_strdup_printf("port %u was not published: %s", server->port, error->message);
        aj_summary_add_warning(decider->summary, "%s", news);
    } else if (aj_ports_find_host(server->asker->ports, server->port) != server->port) {
        news =
            g_strdup_printf("port %u is taken on the host, so the jail's is at localhost:%u",
                            server->port, aj_ports_find_host(server->asker->ports, server->port));
    }
    if (news != NULL)
        aj_questions_tell(decider->questions, news);
    return error == NULL;
}

/* Nothing was refused, so the summary does not hear of it. */
static void accept_no(Server *server, AjAnswer answer)
{
    AjDecider *decider = server->asker->decider;
    AjRule line = { AJ_SECTION_PORTS, server->subject, AJ_VERDICT_DENY, .number = server->port };
    g_autoptr(GError) error = NULL;

    aj_audit_record(decider->audit,
                    &(AjEvent){ "unpublished", server->subject, .answered_by = answer.by });
    if (answer.is_always &&
        !aj_kept_remember(decider->run->store, aj_decider_policy(decider)->context,
                          AJ_LAYER_ANSWERS, &line, &error))
        aj_summary_add_warning(decider->summary, "the answer on port %u held for this run only: %s",
                               server->port, error->message);
}

static gboolean on_timer(gpointer data);

static void look_later(AjPortQuestions *asker, guint pause_s)
{
    g_clear_handle_id(&asker->timer, g_source_remove);
    asker->pause_s = pause_s;
    if (asker->servers->len > 0)
        asker->timer = g_timeout_add(pause_s * 1000, on_timer, asker);
}

static void on_answer(AjAnswer answer, gpointer data)
{
    Server *server = data;

    server->is_asked = FALSE;
    server->asker->open--;
    /* A withdrawn question may come back. A port that could not be published is not tried again. */
    if (answer.by == NULL)
        return;
    if (!answer.allowed)
        accept_no(server, answer);
    if (!answer.allowed || !accept_yes(server, answer))
        g_hash_table_add(server->asker->unwanted, GUINT_TO_POINTER(server->port));
    server->is_answered = TRUE;
    look_later(server->asker, SHORTEST_WAIT_S);
}

/* With no `by`, the answer does not count as a no. */
static void withdraw(Server *server)
{
    AjQuery query = make_query(server);

    if (server->is_asked)
        aj_questions_withdraw(server->asker->decider->questions, &query, (AjAnswer){ 0 });
}

static void ask(Server *server)
{
    AjQuery query = make_query(server);

    server->is_asked = TRUE;
    server->asker->open++;
    aj_questions_ask(server->asker->decider->questions, &query, on_answer, server);
}

/* Returns FALSE if the server needs no more looks. Sets *is_busy if it needs one soon. */
static gboolean look_at(Server *server, gboolean *is_busy)
{
    AjPortQuestions *asker = server->asker;
    gboolean was_missing = server->was_missing;

    if (server->is_answered || !may_ask(asker, server->port))
        return FALSE;

    /* A server that restarts is missing for a moment, and keeps its question. */
    server->was_missing = !aj_ports_jail_listens(asker->ports, server->port);
    if (server->was_missing) {
        /* This question came too soon. Waiting longer outlasts a test suite's other servers. */
        if (server->is_asked && was_missing)
            asker->wait_s = MIN(asker->wait_s * 4, LONGEST_WAIT_S);
        *is_busy = TRUE;
        return server->is_asked && !was_missing;
    }

    if (server->is_asked || now_s() < GPOINTER_TO_SIZE(g_hash_table_lookup(
                                          asker->deferred, GUINT_TO_POINTER(server->port))))
        return TRUE;
    if (!aj_questions_can_ask(asker->decider->questions) ||
        g_hash_table_size(asker->unwanted) >= MAX_UNWANTED)
        return FALSE;

    if (g_get_monotonic_time() - server->since < (gint64)asker->wait_s * G_USEC_PER_SEC)
        *is_busy = TRUE;
    else if (asker->open < MIN(MAX_OPEN, MAX_UNWANTED - g_hash_table_size(asker->unwanted)))
        ask(server);
    return TRUE;
}

/* The kernel does not report that a listener has closed, so this looks, ever less often. */
static gboolean on_timer(gpointer data)
{
    AjPortQuestions *asker = data;
    gboolean is_busy = FALSE;

    for (guint i = 0; i < asker->servers->len;) {
        if (look_at(asker->servers->pdata[i], &is_busy)) {
            i++;
        } else {
            withdraw(asker->servers->pdata[i]);
            g_ptr_array_remove_index(asker->servers, i);
        }
    }
    look_later(asker, is_busy ? SHORTEST_WAIT_S : MIN(asker->pause_s * 2, LONGEST_PAUSE_S));
    return G_SOURCE_REMOVE;
}

static Server *find_or_add(AjPortQuestions *asker, guint16 port)
{
    for (guint i = 0; i < asker->servers->len; i++)
        if (((const Server *)asker->servers->pdata[i])->port == port)
            return asker->servers->pdata[i];
    if (asker->servers->len == MAX_SERVERS)
        return NULL;

    Server *server = g_new(Server, 1);
    *server = (Server){ .asker = asker, .port = port };
    g_snprintf(server->subject, sizeof server->subject, "%u", port);
    g_ptr_array_add(asker->servers, server);
    return server;
}

void aj_port_questions_note(AjPortQuestions *asker, guint16 port)
{
    Server *server = port == 0 || !may_ask(asker, port) ? NULL : find_or_add(asker, port);

    if (server == NULL)
        return;
    server->since = g_get_monotonic_time();
    server->was_missing = server->is_answered = FALSE;
    if (asker->timer == 0 || asker->pause_s > SHORTEST_WAIT_S)
        look_later(asker, SHORTEST_WAIT_S);
}

void aj_port_questions_defer(AjPortQuestions *asker, guint16 port, guint seconds)
{
    g_hash_table_insert(asker->deferred, GUINT_TO_POINTER(port),
                        GSIZE_TO_POINTER(now_s() + seconds));
    for (guint i = 0; i < asker->servers->len; i++)
        if (((const Server *)asker->servers->pdata[i])->port == port)
            withdraw(asker->servers->pdata[i]);
}

void aj_port_questions_follow(AjPortQuestions *asker)
{
    for (guint i = 0; i < asker->servers->len; i++) {
        Server *server = asker->servers->pdata[i];

        if (!may_ask(asker, server->port))
            withdraw(server);
    }
}

AjPortQuestions *aj_port_questions_new(AjDecider *decider, AjPorts *ports)
{
    AjPortQuestions *asker = g_new(AjPortQuestions, 1);

    *asker = (AjPortQuestions){
        .decider = decider,
        .ports = ports,
        .servers = g_ptr_array_new_with_free_func(g_free),
        .unwanted = g_hash_table_new(NULL, NULL),
        .deferred = g_hash_table_new(NULL, NULL),
        .wait_s = SHORTEST_WAIT_S,
    };
    return asker;
}

void aj_port_questions_free(AjPortQuestions *asker)
{
    for (guint i = 0; i < asker->servers->len; i++)
        withdraw(asker->servers->pdata[i]);
    g_clear_handle_id(&asker->timer, g_source_remove);
    g_ptr_array_unref(asker->servers);
    g_hash_table_unref(asker->unwanted);
    g_hash_table_unref(asker->deferred);
    g_free(asker);
}
