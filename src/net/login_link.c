#include "net/login_link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/process.h"
#include "common/text.h"
#include "net/login_store.h"
#include "policy/http.h"
#include "protocol/helper.h"
#include "secrets/login_locks.h"

enum {
    MAX_EXCHANGES = 8,
    /* The places where a server's metadata may be, and then its endpoint. */
    MAX_DIALS = 6,
    TICK_MS = 50,
    /* For the locks, and again for each connection. A suspended run has no ticks. */
    TIMEOUT_TICKS = 60000 / TICK_MS,
    LONGEST_REASON = 300,
};

struct AjLoginLink {
    AjEgress *egress;
    AjBrokerLink *broker;
    GPtrArray *exchanges;
    gboolean has_finished;
};

typedef struct {
    AjLoginLink *link;
    const AjSecrets *secrets;
    AjConnection *connection; /* the jail's, which was allowed */
    char *path;
    AjChannel *keeper; /* NULL once no verdict is to be sent */
    guint32 request;
    GPid pid; /* 0 once the exchange has ended */
    AjChannel *channel;
    guint timer;
    guint ticks;
    GStrv login;  /* as it was found; until then, any that has this endpoint */
    char *wanted; /* the stem of the login to refresh; NULL for a new login */
    AjLoginLocks *locks;
    AjPending *pending;
    guint dials;
} Exchange;

static AjDecider *get_decider(const Exchange *exchange)
{
    return exchange->link->egress->decider;
}

static void exchange_free(gpointer data)
{
    Exchange *exchange = data;

    aj_helper_kill(&exchange->pid);
    aj_pending_cancel(&exchange->pending);
    g_clear_pointer(&exchange->channel, aj_channel_free);
    g_clear_pointer(&exchange->locks, aj_login_locks_free);
    g_clear_handle_id(&exchange->timer, g_source_remove);
    aj_connection_unref(exchange->connection);
    g_strfreev(exchange->login);
    g_free(exchange->wanted);
    g_free(exchange->path);
    g_free(exchange);
}

/* The helper's socket then closes, and that frees the exchange. */
static void end(Exchange *exchange, const char *answer)
{
    AjKeeperMessage verdict = { .kind = AJ_KEEPER_VERDICT, .request = exchange->request };

    aj_helper_kill(&exchange->pid);
    aj_pending_cancel(&exchange->pending);
    g_clear_pointer(&exchange->locks, aj_login_locks_free);
    if (g_strlcpy(verdict.credential, answer, sizeof verdict.credential) >=
        sizeof verdict.credential)
        g_strlcpy(verdict.text, "the login's tokens are past the limit of 8 KiB",
                  sizeof verdict.text);
    if (exchange->keeper != NULL)
        aj_channel_send(g_steal_pointer(&exchange->keeper), &verdict, -1);
}

/* The error is never invalid_grant, at which an agent would discard its login. */
static void refuse(Exchange *exchange, guint status, const char *why)
{
    g_autofree char *description = g_strconcat("agentjail: ", why, NULL);
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "error", status >= 500 ? "temporarily_unavailable" : "invalid_request");
    aj_json_string(json, "error_description", description);
    aj_json_close(json, '}');

    g_autofree char *answer = g_strdup_printf("%u %s", status, json->str);
    end(exchange, answer);
}

static void fail(Exchange *exchange, guint status, const char *why)
{
    g_autofree char *reason = aj_text_escape_short(why, LONGEST_REASON);
    g_autofree char *whole = g_strconcat("POST ", exchange->connection->site, exchange->path, NULL);
    g_autofree char *subject = aj_text_escape_short(whole, LONGEST_REASON);

    aj_decide_forbid(get_decider(exchange),
                     (AjAction){ AJ_SECTION_HTTP, NULL, subject, .reason = reason }, reason, NULL);
    refuse(exchange, status, reason);
}

/* Takes `fd`. */
static void tell(const Exchange *exchange, AjExchangeKind kind, const char *text, int fd)
{
    g_autofree AjExchangeMessage *message = g_new0(AjExchangeMessage, 1);

    message->kind = kind;
    g_strlcpy(message->text, text, sizeof message->text);
    aj_channel_send(exchange->channel, message, fd);
}

static void tell_login(const Exchange *exchange, GStrv login)
{
    g_autofree char *packed = aj_login_pack(login);

    tell(exchange, AJ_EXCHANGE_LOGIN, packed, -1);
}

/* Returns NULL, and ends the exchange, if the wanted login is gone or has another endpoint. */
static const AjLogin *find_wanted(Exchange *exchange)
{
    aj_logins_catch_up(exchange->secrets->logins);

    const AjLogin *login = aj_logins_find(exchange->secrets->logins, exchange->wanted);

    if (login == NULL || *login->fields[AJ_LOGIN_REFRESH] == '\0')
        fail(exchange, 403, "the login to refresh is gone; log in again");
    else if (aj_secrets_find_endpoint(exchange->secrets, login, exchange->connection,
                                      exchange->path) == NULL)
        fail(exchange, 403, "that is not the token endpoint of the login to refresh");
    return exchange->pid != 0 ? login : NULL;
}

static void try_to_lock(Exchange *exchange)
{
    const AjLogin *login = find_wanted(exchange);
    g_autoptr(GError) error = NULL;

    if (login != NULL && exchange->locks == NULL)
        exchange->locks = aj_login_locks_try(login);
    /* Whoever held the locks may have written the file a moment ago. */
    if (exchange->locks == NULL || (login = find_wanted(exchange)) == NULL)
        return;
    if (!aj_login_store_check(login->file, &error)) {
        fail(exchange, 503, error->message);
        return;
    }
    g_strfreev(exchange->login);
    exchange->login = g_strdupv(login->fields);
    tell_login(exchange, exchange->login);
}

static gboolean on_tick(gpointer data)
{
    Exchange *exchange = data;

    if (exchange->pid == 0 || exchange->pending != NULL)
        return G_SOURCE_CONTINUE;
    if (++exchange->ticks > TIMEOUT_TICKS)
        fail(exchange, 503,
             exchange->dials > 0 ? "the server did not answer within a minute; try again"
                                 : "another program has held the login's lock for a minute");
    else if (exchange->locks != NULL)
        aj_login_locks_touch(exchange->locks);
    else if (exchange->wanted != NULL)
        try_to_lock(exchange);
    return G_SOURCE_CONTINUE;
}

/* A connection of the helper's own does not end with the keeper's. */
static void dial(Exchange *exchange)
{
    const AjConnection *model = exchange->connection;
    g_autoptr(AjConnection) connection = aj_connection_new(&model->dial);
    int ends[2] = { -1, -1 };

    if (++exchange->dials <= MAX_DIALS && !model->is_cut &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0) {
        connection->name = g_strdup(model->name);
        connection->subject = g_strdup(model->subject);
        connection->rule = model->rule;
        connection->answered_by = model->answered_by;
        connection->has_plain_secret = model->has_plain_secret;
        connection->client = ends[1];
        aj_broker_link_dial(exchange->link->broker, connection);
    }
    exchange->ticks = 0;
    tell(exchange, AJ_EXCHANGE_SOCKET, "", ends[0]);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Exchange *exchange = data;
    g_autofree char *why = g_strconcat("this run has a login already; ", action->cure, NULL);

    if (!answer.allowed) {
        refuse(exchange, 403, why);
        return;
    }
    aj_decide_record(get_decider(exchange), action, answer);
    dial(exchange);
}

/* A second login may be a stranger's, whose account would then get all that the jail sends. */
static void ask_about_new_login(Exchange *exchange)
{
    static const AjRule by_default = { AJ_SECTION_HTTP, "CREDENTIAL", AJ_VERDICT_ASK,
                                       .origin = { .file = "logins" } };
    const AjConnection *connection = exchange->connection;
    guint16 port = connection->dial.destination.port;
    const AjRule *rule = aj_http_judge_credential(aj_decider_policy(get_decider(exchange)), "login",
                                                  connection->site, port);
    g_autofree char *subject = aj_http_credential_subject("login", connection->site, port);
    AjAction action = {
        .section = AJ_SECTION_HTTP,
        .rule = rule != NULL ? rule : &by_default,
        .subject = subject,
        .program = connection->dial.program,
        .detail = "a new login in place of this run's own; say no unless you are logging in now",
    };

    aj_decide(get_decider(exchange), &action, on_decided, exchange, &exchange->pending);
}

static void store(Exchange *exchange, const char *packed)
{
    g_auto(GStrv) tokens = aj_login_unpack(packed);
    const AjLogin *stored = aj_login_store(exchange->secrets->logins, get_decider(exchange),
                                           exchange->login, exchange->wanted == NULL, tokens);

    if (stored != NULL)
        tell_login(exchange, stored->fields);
    else
        refuse(exchange, 503, "the new tokens could not be stored; see the summary at exit");
}

static void on_message(void *received, int fd, gpointer data)
{
    Exchange *exchange = data;
    AjExchangeMessage *message = received;
    char *text = message->text;

    aj_fd_clear(&fd);
    text[sizeof message->text - 1] = '\0';
    if (exchange->pid == 0 || exchange->pending != NULL)
        return;

    if (message->kind == AJ_EXCHANGE_FIND && (exchange->wanted != NULL || exchange->dials == 0)) {
        if (exchange->wanted == NULL)
            exchange->wanted = g_strdup(text);
        try_to_lock(exchange);
    } else if (message->kind == AJ_EXCHANGE_DIAL) {
        gboolean asks = exchange->wanted == NULL && exchange->dials == 0 &&
                        aj_login_store_has_rival(exchange->secrets->logins,
                                                 get_decider(exchange)->run->plan, exchange->login);

        (asks ? ask_about_new_login : dial)(exchange);
    } else if (message->kind == AJ_EXCHANGE_STORE && exchange->dials > 0) {
        store(exchange, text);
    } else if (message->kind == AJ_EXCHANGE_SAVE && exchange->dials > 0) {
        aj_login_store_aside(exchange->secrets->logins, get_decider(exchange), exchange->login,
                             "the server's reply was not understood", text);
        refuse(exchange, 502, "the server's reply was not understood; see the summary at exit");
    } else if (message->kind == AJ_EXCHANGE_ANSWER) {
        /* The server may have missed a parameter or a header that the helper left out. */
        if (exchange->wanted != NULL && aj_text_matches("(?s)40\\d .*", text))
            aj_login_store_note_refusal(exchange->secrets->logins, get_decider(exchange),
                                        exchange->login);
        end(exchange, text);
    } else {
        guint status = CLAMP(g_ascii_strtoull(text, NULL, 10), 400, 599);

        if (status == 400 || (status == 403 && exchange->wanted != NULL))
            aj_login_store_note_refusal(exchange->secrets->logins, get_decider(exchange),
                                        exchange->login);
        fail(exchange, status, g_strchug(strchrnul(text, ' ')));
    }
}

static void on_closed(gpointer data)
{
    Exchange *exchange = data;

    if (exchange->pid != 0)
        fail(exchange, 503, AJ_LOGIN_HELPER_NAME " ended too soon; try again");
    g_ptr_array_remove_fast(exchange->link->exchanges, exchange);
}

/* A known endpoint is asked under its own spelling, and not under the jail's. */
static char *spell_url(const Exchange *exchange, const AjSecretHost *endpoint)
{
    return g_uri_join(G_URI_FLAGS_ENCODED, endpoint->is_plain ? "http" : "https", NULL,
                      endpoint->destination.name, exchange->connection->dial.destination.port,
                      endpoint->path != NULL ? endpoint->path : exchange->path, NULL, NULL);
}

static gboolean start(Exchange *exchange, const char *request, GError **error)
{
    static const AjChannelClass class = { sizeof(AjExchangeMessage), on_message, on_closed };
    const AjSecrets *secrets = exchange->secrets;
    const AjLogin *any = aj_secrets_find_login(secrets, exchange->connection, exchange->path);

    if (exchange->link->has_finished)
        return aj_fail(error, "the run has ended");
    if (any == NULL)
        return aj_fail(error, "the login of that endpoint is gone; log in again");
    if (exchange->link->exchanges->len >= MAX_EXCHANGES)
        return aj_fail(error, "%d requests for tokens are in progress; try again", MAX_EXCHANGES);

    g_autofree char *program = aj_process_find_helper(AJ_LOGIN_HELPER_NAME, error);
    int socket = program != NULL ? aj_helper_spawn(program, NULL, &exchange->pid, error) : -1;
    if (socket < 0)
        return FALSE;

    g_autofree char *url = spell_url(
        exchange, aj_secrets_find_endpoint(secrets, any, exchange->connection, exchange->path));
    g_autofree char *order = g_strconcat(url, "\n", request, NULL);

    /* The helper gets tokens only once it has named a placeholder of theirs. */
    exchange->login = g_strdupv(any->fields);
    for (int field = 0; field < AJ_LOGIN_CLIENT_SECRET; field++)
        aj_login_set(exchange->login, field, NULL);

    exchange->channel = aj_channel_new(socket, &class, exchange);
    exchange->timer = g_timeout_add(TICK_MS, on_tick, exchange);
    tell(exchange, AJ_EXCHANGE_TRUST, "", fcntl(secrets->trust, F_DUPFD_CLOEXEC, 0));
    tell(exchange, AJ_EXCHANGE_REQUEST, order, -1);
    tell_login(exchange, exchange->login);
    return TRUE;
}

void aj_login_link_serve(AjLoginLink *link, const AjSecrets *secrets, AjConnection *connection,
                         const AjKeeperMessage *message, AjChannel *keeper)
{
    Exchange *exchange = g_new(Exchange, 1);
    g_autoptr(GError) error = NULL;

    *exchange = (Exchange){
        .link = link,
        .secrets = secrets,
        .connection = g_rc_box_acquire(connection),
        .path = g_strdup(message->text),
        .keeper = keeper,
        .request = message->request,
    };
    if (start(exchange, message->credential, &error)) {
        g_ptr_array_add(link->exchanges, exchange);
        return;
    }
    fail(exchange, 503, error->message);
    exchange_free(exchange);
}

void aj_login_link_forget_keeper(AjLoginLink *link)
{
    for (guint i = 0; i < link->exchanges->len; i++)
        ((Exchange *)link->exchanges->pdata[i])->keeper = NULL;
}

AjLoginLink *aj_login_link_new(AjEgress *egress, AjBrokerLink *broker)
{
    AjLoginLink *link = g_new(AjLoginLink, 1);

    *link = (AjLoginLink){ egress, broker, g_ptr_array_new_with_free_func(exchange_free), FALSE };
    return link;
}

gboolean aj_login_link_is_refreshing(const AjLoginLink *link)
{
    for (guint i = 0; i < link->exchanges->len; i++)
        if (((const Exchange *)link->exchanges->pdata[i])->locks != NULL)
            return TRUE;
    return FALSE;
}

void aj_login_link_finish(AjLoginLink *link)
{
    link->has_finished = TRUE;
    for (guint i = 0; i < link->exchanges->len; i++)
        if (((Exchange *)link->exchanges->pdata[i])->dials == 0)
            refuse(link->exchanges->pdata[i], 503, "the run has ended");
    while (link->exchanges->len > 0)
        g_main_context_iteration(NULL, TRUE);
}

void aj_login_link_free(AjLoginLink *link)
{
    g_ptr_array_unref(link->exchanges);
    g_free(link);
}
