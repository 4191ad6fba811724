#include "net/keeper_link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "net/http_rules.h"
#include "net/secrets.h"
#include "policy/http.h"
#include "protocol/channel.h"
#include "protocol/helper.h"
#include "protocol/keeper_protocol.h"

struct AjKeeperLink {
    AjSecrets secrets;
    int authority; /* in memory, so that a second keeper goes on with the same */
    char *program;
    const AjEgress *egress;
    GPid pid;
    AjChannel *channel;
    GHashTable *passages; /* id → a copy of the AjConnection */
    guint32 last_id;
};

static int spawn(AjKeeperLink *link, GError **error)
{
    aj_autofd int socket = aj_helper_spawn(link->program, NULL, &link->pid, error);
    AjKeeperMessage vault = { .kind = AJ_KEEPER_VAULT };
    AjKeeperMessage authority = { .kind = AJ_KEEPER_AUTHORITY };

    if (socket < 0)
        return -1;
    if (aj_helper_send(socket, &vault, sizeof vault, link->secrets.vault) &&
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
        !aj_helper_hear_and_kill(link->program, socket, &link->pid, &reply, sizeof reply, error))
        return FALSE;

    aj_keeper_message_clamp(&reply);
    return *reply.text == '\0' || aj_fail(error, "%s", reply.text);
}

/* The jail must trust it from its start, long before a keeper may be needed. */
static gboolean add_authority(AjKeeperLink *link, AjRunInputs *inputs, GError **error)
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
    explicit_bzero(stored->str, stored->len); /* Init will be a copy of this process. */
    return TRUE;
}

static AjKeeperLink *allocate(void)
{
    AjKeeperLink *link = g_new(AjKeeperLink, 1);

    *link = (AjKeeperLink){
        .authority = -1,
        .passages = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)aj_connection_free),
    };
    return link;
}

AjKeeperLink *aj_keeper_link_new(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    g_autoptr(AjKeeperLink) link = allocate();

    if (!aj_secrets_gather(&link->secrets, plan, inputs, error) ||
        (link->secrets.vault >= 0 && !add_authority(link, inputs, error)))
        return NULL;
    return g_steal_pointer(&link);
}

gboolean aj_keeper_link_try(GError **error)
{
    g_autoptr(AjKeeperLink) link = allocate();

    return aj_secrets_make_empty(&link->secrets, error) && make_authority(link, error);
}

void aj_keeper_link_stop(AjKeeperLink *link)
{
    g_clear_pointer(&link->channel, aj_channel_free);
    aj_helper_kill(&link->pid);
    g_hash_table_remove_all(link->passages);
}

void aj_keeper_link_free(AjKeeperLink *link)
{
    aj_keeper_link_stop(link);
    aj_secrets_clear(&link->secrets);
    aj_fd_clear(&link->authority);
    g_hash_table_unref(link->passages);
    g_free(link->program);
    g_free(link);
}

static void on_verdict(const char *refusal, guint32 id, gpointer data)
{
    const AjKeeperLink *link = data;
    AjKeeperMessage verdict = { .kind = AJ_KEEPER_VERDICT, .id = id };

    g_strlcpy(verdict.text, refusal != NULL ? refusal : "", sizeof verdict.text);
    if (g_hash_table_contains(link->passages, GUINT_TO_POINTER(id)))
        aj_channel_send(link->channel, &verdict, -1);
}

static void report(const AjEgress *egress, const AjConnection *passage, const char *problem)
{
    g_autofree char *reason = aj_text_escape_short(problem, 300);

    aj_audit_record(egress->audit,
                    &(AjEvent){ "http", passage->subject, AJ_VERDICT_DENY, .reason = reason });
    aj_summary_add_refusal(egress->summary, passage->subject, NULL, reason);
}

static void on_message(void *received, int fd, gpointer data)
{
    AjKeeperLink *link = data;
    AjKeeperMessage *message = received;
    const AjConnection *passage =
        g_hash_table_lookup(link->passages, GUINT_TO_POINTER(message->id));

    aj_fd_clear(&fd);
    aj_keeper_message_clamp(message);
    if (message->kind == AJ_KEEPER_READY && *message->text != '\0')
        aj_summary_add_warning(link->egress->summary, "%s; see agentjail doctor", message->text);
    if (passage == NULL)
        return;

    if (message->kind == AJ_KEEPER_REQUEST)
        aj_http_rules_judge(
            link->egress, &(AjHttpRequest){ passage, message->method, message->text, message->id },
            on_verdict, link);
    else if (message->kind == AJ_KEEPER_PROBLEM)
        report(link->egress, passage, message->text);
    else
        g_hash_table_remove(link->passages, GUINT_TO_POINTER(message->id));
}

static void on_closed(gpointer link)
{
    aj_keeper_link_stop(link);
}

static gboolean ensure_keeper(AjKeeperLink *link, GError **error)
{
    static const AjChannelClass class = { sizeof(AjKeeperMessage), on_message, on_closed };
    int socket = link->channel == NULL ? spawn(link, error) : -1;

    if (socket >= 0)
        link->channel = aj_channel_new(socket, &class, link);
    return link->channel != NULL;
}

static gboolean hand_over(AjKeeperLink *link, AjKeeperMessage *order, int *client, GError **error)
{
    int ends[2];

    if (g_hash_table_size(link->passages) >= AJ_KEEPER_MAX_CONNECTIONS)
        return aj_fail(error, "the keeper has its limit of %d connections open; close some",
                       AJ_KEEPER_MAX_CONNECTIONS);
    if (!ensure_keeper(link, error))
        return FALSE;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return aj_fail_errno(error, "cannot lead the connection through the keeper");

    order->id = ++link->last_id;
    aj_channel_send(link->channel, &(AjKeeperMessage){ .kind = AJ_KEEPER_UPSTREAM }, ends[0]);
    aj_channel_send(link->channel, order, *client);
    *client = ends[1];
    return TRUE;
}

gboolean aj_keeper_link_interpose(AjKeeperLink *link, const AjEgress *egress, AjConnection *passage,
                                  int *client)
{
    if (link->secrets.vault < 0 || passage->name == NULL)
        return TRUE;

    guint16 port = passage->dial.destination.port;
    g_autoptr(GError) error = NULL;
    AjKeeperMessage order = {
        .kind = AJ_KEEPER_CLIENT,
        .secrets = aj_secrets_for_server(&link->secrets, passage->name, port),
        .port = port,
        .has_rules = aj_http_concerns(egress->policy, passage->name, port),
    };
    if (order.secrets == 0 && !order.has_rules)
        return TRUE;

    link->egress = egress;
    g_strlcpy(order.text, passage->name, sizeof order.text);
    if (!hand_over(link, &order, client, &error)) {
        report(egress, passage, error->message);
        return FALSE;
    }

    AjConnection *copy = g_memdup2(passage, sizeof *passage);
    copy->name = g_strdup(passage->name);
    copy->subject = g_strdup(passage->subject);
    g_hash_table_insert(link->passages, GUINT_TO_POINTER(order.id), copy);
    passage->dial.is_plain_request = FALSE; /* The keeper rewrites it for the server. */
    return TRUE;
}
