#include "net/keeper_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "net/keeper_requests.h"
#include "net/login_link.h"
#include "plan/java_stores.h"
#include "policy/http.h"
#include "protocol/channel.h"
#include "protocol/helper.h"
#include "protocol/keeper_protocol.h"
#include "secrets/variables.h"

enum {
    LONGEST_PROBLEM = 300,
};

struct AjKeeperLink {
    AjSecrets secrets;
    int authority; /* a memfd with the CA, so that a restarted keeper keeps it */
    char *program;
    AjEgress *egress; /* set while a keeper runs */
    GPid pid;
    AjChannel *channel;
    AjKeeperRequests requests;
};

static int spawn(AjKeeperLink *link, GError **error)
{
    aj_autofd int socket = aj_helper_spawn(link->program, NULL, &link->pid, error);
    AjKeeperMessage trust = { .kind = AJ_KEEPER_TRUST };
    AjKeeperMessage authority = { .kind = AJ_KEEPER_AUTHORITY };

    if (socket < 0)
        return -1;
    if (aj_helper_send(socket, &trust, sizeof trust, link->secrets.trust) &&
        aj_helper_send(socket, &authority, sizeof authority, link->authority))
        return aj_fd_steal(&socket);

    aj_error_set(error, errno, "cannot talk to " AJ_KEEPER_NAME);
    aj_helper_kill(&link->pid);
    return -1;
}

static gboolean make_authority(AjKeeperLink *link, GError **error)
{
    link->program = aj_process_find_helper(AJ_KEEPER_NAME, error);
    if (link->program == NULL)
        return FALSE;
    link->authority = memfd_create("authority", MFD_CLOEXEC);
    if (link->authority < 0)
        return aj_fail_errno(error, "cannot make room for the keeper's authority");

    aj_autofd int socket = spawn(link, error);
    AjKeeperMessage reply;
    if (socket < 0 ||
        !aj_helper_await_and_kill(link->program, socket, &link->pid, &reply, sizeof reply, error))
        return FALSE;

    aj_keeper_message_clamp(&reply);
    return *reply.text == '\0' || aj_fail(error, "%s", reply.text);
}

/* Makes the CA now, since the jail must trust it from the start, before any keeper runs. */
static gboolean add_authority(AjKeeperLink *link, const AjPlan *plan, AjRunInputs *inputs,
                              GError **error)
{
    if (!make_authority(link, error)) {
        g_prefix_error(error, "the keeper of secrets did not start: ");
        aj_error_refer_to_doctor(error);
        return FALSE;
    }

    g_autoptr(GString) stored = lseek(link->authority, 0, SEEK_SET) < 0
                                    ? NULL
                                    : aj_fd_read_all(link->authority, AJ_KEEPER_MAX_FILE);
    if (stored == NULL)
        return aj_fail_errno(error, "cannot read the keeper's certificate");
    g_string_prepend(inputs->trust_bundle, stored->str);
    g_string_prepend(inputs->trust_extra, stored->str);

    gboolean done = aj_java_stores_extend(plan, stored->str, inputs, error);
    explicit_bzero(stored->str, stored->len); /* Init will be a copy of this process. */
    return done;
}

static AjKeeperLink *allocate(void)
{
    AjKeeperLink *link = g_new(AjKeeperLink, 1);

    *link = (AjKeeperLink){ .secrets.trust = -1, .authority = -1 };
    return link;
}

AjKeeperLink *aj_keeper_link_new(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    g_autoptr(AjKeeperLink) link = allocate();

    if (!aj_secret_variables_gather(plan, inputs, error) ||
        !aj_secrets_init(&link->secrets, plan, inputs, error) ||
        (link->secrets.trust >= 0 && !add_authority(link, plan, inputs, error)))
        return NULL;
    return g_steal_pointer(&link);
}

gboolean aj_keeper_link_try(GError **error)
{
    g_autoptr(AjKeeperLink) link = allocate();

    return aj_secrets_init_empty(&link->secrets, error) && make_authority(link, error);
}

AjSecrets *aj_keeper_link_secrets(AjKeeperLink *link)
{
    return &link->secrets;
}

void aj_keeper_link_stop(AjKeeperLink *link)
{
    g_clear_pointer(&link->channel, aj_channel_free);
    aj_helper_kill(&link->pid);
    aj_keeper_requests_clear(&link->requests);
    if (link->egress != NULL) {
        aj_login_link_forget_keeper(link->egress->logins);
        aj_connection_table_leave_all(&link->egress->connections, AJ_STAGE_KEEPER);
    }
    link->egress = NULL;
}

void aj_keeper_link_free(AjKeeperLink *link)
{
    aj_keeper_link_stop(link);
    aj_secrets_clear(&link->secrets);
    aj_fd_clear(&link->authority);
    g_free(link->program);
    g_free(link);
}

static void record_problem(AjDecider *decider, const AjConnection *connection, const char *problem)
{
    g_autofree char *reason = aj_text_escape_short(problem, LONGEST_PROBLEM);
    AjAction action = { AJ_SECTION_HTTP, NULL, connection->subject, .reason = reason };

    aj_decide_forbid(decider, action, reason, NULL);
}

static void on_message(void *received, int fd, gpointer data)
{
    AjKeeperLink *link = data;
    AjEgress *egress = link->egress;
    AjKeeperMessage *message = received;
    AjConnection *connection =
        aj_connection_table_find(&egress->connections, message->id, AJ_STAGE_KEEPER);

    aj_fd_clear(&fd);
    aj_keeper_message_clamp(message);
    if (message->kind == AJ_KEEPER_READY && *message->text != '\0')
        aj_summary_add_warning(egress->decider->summary, "%s; see agentjail doctor", message->text);
    if (connection == NULL)
        return;

    /* A token that was refreshed outside a moment ago may already be the only valid one. */
    if (message->kind == AJ_KEEPER_CREDENTIAL)
        aj_logins_catch_up(link->secrets.logins);

    if (message->kind == AJ_KEEPER_REQUEST)
        aj_keeper_requests_judge(&link->requests, connection, message);
    else if (message->kind == AJ_KEEPER_CREDENTIAL)
        aj_keeper_requests_judge_credential(&link->requests, connection, message);
    else if (message->kind == AJ_KEEPER_TOKENS)
        aj_login_link_serve(egress->logins, &link->secrets, connection, message, link->channel);
    else if (message->kind == AJ_KEEPER_PROBLEM)
        record_problem(egress->decider, connection, message->text);
    else
        aj_connection_table_leave(&egress->connections, connection, AJ_STAGE_KEEPER);
}

static void on_closed(gpointer link)
{
    aj_keeper_link_stop(link);
}

static gboolean ensure_keeper(AjKeeperLink *link, GError **error)
{
    static const AjChannelClass class = { sizeof(AjKeeperMessage), on_message, on_closed };
    int socket = link->channel == NULL ? spawn(link, error) : -1;

    if (socket >= 0) {
        link->channel = aj_channel_new(socket, &class, link);
        aj_keeper_requests_init(&link->requests, &link->secrets, link->egress->decider,
                                link->channel);
    }
    return link->channel != NULL;
}

static gboolean hand_over(AjKeeperLink *link, AjKeeperMessage *order, AjConnection *connection,
                          GError **error)
{
    int ends[2];

    if (link->egress->connections.count[AJ_STAGE_KEEPER] >= AJ_KEEPER_MAX_CONNECTIONS)
        return aj_fail(error, "the keeper has its limit of %d connections open; close some",
                       AJ_KEEPER_MAX_CONNECTIONS);
    if (!ensure_keeper(link, error))
        return FALSE;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return aj_fail_errno(error, "cannot lead the connection through the keeper");

    aj_connection_table_enter(&link->egress->connections, connection, AJ_STAGE_KEEPER);
    order->id = connection->id;
    aj_channel_send(link->channel, &(AjKeeperMessage){ .kind = AJ_KEEPER_UPSTREAM }, ends[0]);
    aj_channel_send(link->channel, order, connection->client);
    connection->client = ends[1];
    return TRUE;
}

gboolean aj_keeper_link_interpose(AjKeeperLink *link, AjEgress *egress, AjConnection *connection)
{
    if (link->secrets.trust < 0)
        return TRUE;

    guint16 port = connection->dial.destination.port;
    g_autoptr(GError) error = NULL;
    AjKeeperMessage order = {
        .kind = AJ_KEEPER_CLIENT,
        .port = port,
        .has_rules = connection->name != NULL &&
                     aj_http_concerns(aj_decider_policy(egress->decider), connection->name, port),
    };

    if (!aj_secrets_fill_order(&link->secrets, connection, &order) && !order.has_rules &&
        !aj_secrets_is_api_host(&link->secrets, connection))
        return TRUE;

    link->egress = egress;
    if (!hand_over(link, &order, connection, &error)) {
        record_problem(egress->decider, connection, error->message);
        return FALSE;
    }
    connection->dial.is_plain_request = FALSE; /* The keeper rewrites the request. */
    return TRUE;
}
