/* Forwards to the host's SSH agent. The jail may list keys, and sign where a rule allows it. */

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/caller.h"
#include "plan/ssh_grants.h"
#include "services/service.h"
#include "services/ssh_message.h"
#include "store/places.h"

enum {
    MAX_CLIENTS = 64,
    MAX_MESSAGE = 256 * 1024, /* as in OpenSSH */
    HEADER = sizeof(guint32),
    LONGEST_NAME = 60,
};

typedef struct Client Client;
typedef void (*Step)(Client *client);

/* A client does one thing at a time: it reads a message, writes one, or waits for a decision. */
struct Client {
    AjClient base;
    int agent; /* one connection for each client, since the agent binds a connection to a host */
    char program[AJ_PROGRAM_NAME_SIZE];
    guint hangup_watch;
    AjSshSigning signing;

    /* Each holds a message with its length header. */
    GByteArray *request;
    GByteArray *reply;

    /* The read or write in progress, of `request` or `reply`, and what follows it. */
    GByteArray *buffer;
    gsize transferred;
    Step next;
};

static void await_request(Client *client);

static AjBytes body_of(const GByteArray *message)
{
    return (AjBytes){ message->data + HEADER, message->len - HEADER, FALSE };
}

static gboolean resize_for_body(GByteArray *message)
{
    guint32 length;

    memcpy(&length, message->data, sizeof length);
    length = GUINT32_FROM_BE(length);
    if (length == 0 || length > MAX_MESSAGE)
        return FALSE;
    g_byte_array_set_size(message, HEADER + length);
    return TRUE;
}

/* `count` is the result of recv() or send(). */
static gboolean advance(Client *client, gssize count)
{
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return G_SOURCE_CONTINUE;

    client->transferred += MAX(count, 0);
    gboolean failed =
        count <= 0 || (client->buffer->len == HEADER && client->transferred == HEADER &&
                       !resize_for_body(client->buffer));
    if (!failed && client->transferred < client->buffer->len)
        return G_SOURCE_CONTINUE;

    client->base.watch = 0;
    if (failed)
        aj_client_drop(&client->base);
    else
        client->next(client);
    return G_SOURCE_REMOVE;
}

static gboolean on_readable(int fd, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)condition;
    return advance(client, aj_service_receive(fd, client->buffer->data + client->transferred,
                                              client->buffer->len - client->transferred));
}

static gboolean on_writable(int fd, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)condition;
    return advance(client,
                   send(fd, client->buffer->data + client->transferred,
                        client->buffer->len - client->transferred, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static void transfer(Client *client, int fd, GIOCondition direction, GByteArray *message, Step next)
{
    if (direction == G_IO_IN)
        g_byte_array_set_size(message, HEADER);
    client->buffer = message;
    client->transferred = 0;
    client->next = next;
    client->base.watch =
        g_unix_fd_add(fd, direction, direction == G_IO_IN ? on_readable : on_writable, client);
}

static void make_empty_message(GByteArray *message, guint8 type)
{
    const guint8 bytes[] = { 0, 0, 0, 1, type };

    g_byte_array_append(g_byte_array_set_size(message, 0), bytes, sizeof bytes);
}

static void send_reply(Client *client)
{
    transfer(client, client->base.socket, G_IO_OUT, client->reply, await_request);
}

static void send_failure(Client *client)
{
    make_empty_message(client->reply, AJ_SSH_FAILURE);
    send_reply(client);
}

static void await_reply(Client *client)
{
    transfer(client, client->agent, G_IO_IN, client->reply, send_reply);
}

static void forward(Client *client)
{
    transfer(client, client->agent, G_IO_OUT, client->request, await_reply);
}

/* Refuses a request that no rule could allow. */
static void forbid(Client *client, const char *reason)
{
    AjAction action = { AJ_SECTION_SERVICES, NULL, AJ_SIGNING_SERVICE, client->program,
                        .reason = reason };

    aj_decide_forbid(client->base.service->decider, action, reason, NULL);
    send_failure(client);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Client *client = data;

    if (answer.allowed) {
        aj_decide_record(client->base.service->decider, action, answer);
        forward(client);
    } else {
        send_failure(client);
    }
}

/* Text that the jail chose comes last, so that it cannot pose as part of the description. */
static char *describe(const AjSshSigning *signing, AjBytes comment)
{
    g_autofree char *text = g_strndup((const char *)comment.data, comment.length);
    g_autofree char *key = aj_text_escape_short(text, LONGEST_NAME);
    g_autofree char *name = aj_text_escape_short(signing->name, LONGEST_NAME);

    if (signing->purpose == AJ_PURPOSE_LOGIN)
        return g_strdup_printf("a login with the key '%s', as %s", key, name);
    if (signing->purpose == AJ_PURPOSE_COMMIT)
        return g_strdup_printf("a commit signature with the key '%s'", key);
    return g_strdup_printf("a signature with the key '%s', neither a login nor a commit%s%s", key,
                           *name == '\0' ? "" : ", in the namespace ", name);
}

static void decide(Client *client)
{
    AjDecider *decider = client->base.service->decider;
    AjBytes comment;

    /* The agent also accepts other encodings of a key, whose fingerprints no rule would match. */
    if (!aj_ssh_find_key(body_of(client->reply), client->signing.key, &comment)) {
        forbid(client, "the SSH agent does not list that key; add it outside, with ssh-add");
        return;
    }

    g_autofree char *fingerprint = aj_ssh_fingerprint(client->signing.key);
    g_autofree char *subject = aj_signing_make_subject(client->signing.purpose, fingerprint);
    g_autofree char *description = describe(&client->signing, comment);
    /* "Allow once" covers only a request with these exact bytes. */
    g_autofree char *digest =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, client->request->data, client->request->len);
    AjAction action = {
        .section = AJ_SECTION_SERVICES,
        .rule = aj_signing_judge(aj_decider_policy(decider), subject),
        .subject = subject,
        .program = client->program,
        .reason = description,
        .detail = description,
        .variant = digest,
    };

    aj_decide(decider, &action, on_decided, client, &client->base.pending);
}

static void await_keys(Client *client)
{
    transfer(client, client->agent, G_IO_IN, client->reply, decide);
}

static void fetch_keys(Client *client)
{
    make_empty_message(client->reply, AJ_SSH_REQUEST_IDENTITIES);
    transfer(client, client->agent, G_IO_OUT, client->reply, await_keys);
}

/* The path is resolved each time, since people point a link at the agent of their latest login. */
static gboolean connect_agent(const AjPlan *plan, int *agent, GError **error)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    aj_resolve(resolver, plan->ssh_agent, &place);

    const AjLink *link = aj_file_map_untrusted_link(plan->files, &place);
    if (link != NULL)
        return aj_fail(error, "%s is a link that a jail could have made", link->path);

    aj_autofd int file = aj_tree_open(AT_FDCWD, place.real, O_PATH);
    if (file < 0)
        return aj_fail_errno(error, "%s", plan->ssh_agent);

    g_autofree char *path = aj_fd_path(file);
    aj_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return aj_fail_errno(error, "%s", plan->ssh_agent);
    *agent = aj_fd_steal(&fd);
    return TRUE;
}

static void on_request(Client *client)
{
    const AjDecider *decider = client->base.service->decider;
    g_autoptr(GError) error = NULL;
    AjSshRequestKind kind = aj_ssh_read_request(body_of(client->request), &client->signing, &error);

    if (error != NULL) {
        forbid(client, error->message);
    } else if (kind == AJ_SSH_FORBIDDEN) {
        forbid(client, "a jail can only list keys and sign; manage the SSH agent outside");
    } else if (kind == AJ_SSH_UNKNOWN_EXTENSION) {
        /* Clients routinely probe for extensions, so this is not logged. */
        send_failure(client);
    } else if (client->agent < 0 && !connect_agent(decider->run->plan, &client->agent, &error)) {
        aj_summary_add_warning(decider->summary,
                               "cannot reach your SSH agent: %s; check SSH_AUTH_SOCK",
                               error->message);
        send_failure(client);
    } else if (kind == AJ_SSH_SIGN) {
        fetch_keys(client);
    } else {
        forward(client);
    }
}

/* ssh tries the agent even if it has a key of its own, so a project gets this hint only once. */
static void refuse_unlent(Client *client)
{
    const AjRunContext *run = client->base.service->decider->run;
    g_autofree char *notice = g_strconcat("ssh-agent ", run->plan->policy->context->project, NULL);

    if (aj_places_claim_notice(run->store, notice))
        forbid(client, "no rule lends the jail your SSH agent; to lend it: agentjail grant --set "
                       "services.ssh-agent=ask, or under [services]: ssh-agent = ask");
    else
        send_failure(client);
}

/* The socket exists before a rule lends the agent, so that a grant can reach running programs. */
static void refuse_or_serve(Client *client)
{
    if (aj_ssh_agent_is_lent(client->base.service->decider->run->plan))
        on_request(client);
    else
        refuse_unlent(client);
}

static void await_request(Client *client)
{
    transfer(client, client->base.socket, G_IO_IN, client->request, refuse_or_serve);
}

static gboolean on_hangup(int fd, GIOCondition condition, gpointer client)
{
    (void)fd, (void)condition;
    aj_client_drop(client);
    return G_SOURCE_REMOVE;
}

static void start(AjClient *base)
{
    Client *client = (Client *)base;
    struct ucred peer;
    socklen_t size = sizeof peer;

    client->agent = -1;
    client->hangup_watch = g_unix_fd_add(base->socket, G_IO_HUP, on_hangup, client);
    client->request = g_byte_array_new();
    client->reply = g_byte_array_new();
    if (getsockopt(base->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        aj_client_drop(base);
        return;
    }
    aj_caller_name(peer.pid, client->program, sizeof client->program);
    await_request(client);
}

static void stop(AjClient *base)
{
    Client *client = (Client *)base;

    g_source_remove(client->hangup_watch);
    aj_fd_clear(&client->agent);
    g_byte_array_unref(client->request);
    g_byte_array_unref(client->reply);
}

const AjServiceClass aj_ssh_agent_service = { MAX_CLIENTS, sizeof(Client), start, stop };
