#include "services/ssh_agent.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/caller.h"
#include "jail/io_timeout.h"
#include "services/ssh_message.h"

enum {
    MAX_CLIENTS = 64,
    MAX_MESSAGE = 256 * 1024, /* as in OpenSSH */
    HEADER = sizeof(guint32),
    LONGEST_NAME = 60,
};

typedef struct Client Client;
typedef void (*Step)(Client *client);

/* It does one thing at a time: it reads a message, writes one, or waits for an answer. */
struct Client {
    AjSshAgent *service;
    int socket;
    int agent; /* one for each client, since the agent binds a connection to a host */
    char program[AJ_PROGRAM_NAME_SIZE];
    guint hangup_watch;

    /* Both hold a message with its header. */
    GByteArray *request;
    GByteArray *reply;

    guint watch;
    GByteArray *moving; /* one of those two */
    gsize moved;
    Step next;

    AjSshSigning signing;
    char *subject;
    char *detail;
    const AjRule *rule;
    gboolean is_asking;
};

struct AjSshAgent {
    AjSshAgentSetup setup;
    int listener;
    guint watch;
    GPtrArray *clients;
};

static void await_request(Client *client);

/* The jail may have sent descriptors along, whose close the kernel does in our name. */
static void close_guarded(int *socket)
{
    aj_io_timeout(TRUE);
    aj_fd_clear(socket);
    aj_io_timeout(FALSE);
}

static void client_free(gpointer data)
{
    Client *client = data;

    g_clear_handle_id(&client->watch, g_source_remove);
    g_clear_handle_id(&client->hangup_watch, g_source_remove);
    close_guarded(&client->socket);
    aj_fd_clear(&client->agent);
    g_byte_array_unref(client->request);
    g_byte_array_unref(client->reply);
    g_free(client->subject);
    g_free(client->detail);
    g_free(client);
}

static void drop(Client *client)
{
    g_ptr_array_remove_fast(client->service->clients, client);
}

static AjBytes body_of(const GByteArray *message)
{
    return (AjBytes){ message->data + HEADER, message->len - HEADER, FALSE };
}

/* Makes room for the body. */
static gboolean take_header(GByteArray *message)
{
    guint32 length;

    memcpy(&length, message->data, sizeof length);
    length = GUINT32_FROM_BE(length);
    if (length == 0 || length > MAX_MESSAGE)
        return FALSE;
    g_byte_array_set_size(message, HEADER + length);
    return TRUE;
}

/* `count` is what recv() or send() gave. */
static gboolean advance(Client *client, gssize count)
{
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return G_SOURCE_CONTINUE;

    client->moved += MAX(count, 0);
    gboolean failed = count <= 0 || (client->moving->len == HEADER && client->moved == HEADER &&
                                     !take_header(client->moving));
    if (!failed && client->moved < client->moving->len)
        return G_SOURCE_CONTINUE;

    client->watch = 0;
    if (failed)
        drop(client);
    else
        client->next(client);
    return G_SOURCE_REMOVE;
}

static gboolean on_readable(int fd, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)condition;
    gssize count = aj_io_timeout(TRUE) ? recv(fd, client->moving->data + client->moved,
                                              client->moving->len - client->moved, MSG_DONTWAIT)
                                       : 0;
    int errnum = errno;

    aj_io_timeout(FALSE);
    errno = errnum;
    return advance(client, count);
}

static gboolean on_writable(int fd, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)condition;
    return advance(client, send(fd, client->moving->data + client->moved,
                                client->moving->len - client->moved, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static void move(Client *client, int fd, GIOCondition way, GByteArray *message, Step next)
{
    if (way == G_IO_IN)
        g_byte_array_set_size(message, HEADER);
    client->moving = message;
    client->moved = 0;
    client->next = next;
    client->watch = g_unix_fd_add(fd, way, way == G_IO_IN ? on_readable : on_writable, client);
}

static void make_empty_message(GByteArray *message, guint8 type)
{
    const guint8 bytes[] = { 0, 0, 0, 1, type };

    g_byte_array_append(g_byte_array_set_size(message, 0), bytes, sizeof bytes);
}

static void send_reply(Client *client)
{
    move(client, client->socket, G_IO_OUT, client->reply, await_request);
}

static void send_failure(Client *client)
{
    make_empty_message(client->reply, AJ_SSH_FAILURE);
    send_reply(client);
}

static void await_reply(Client *client)
{
    move(client, client->agent, G_IO_IN, client->reply, send_reply);
}

static void pass_on(Client *client)
{
    move(client, client->agent, G_IO_OUT, client->request, await_reply);
}

static void record(const Client *client, AjEvent event)
{
    event.event = "service";
    event.program = client->program;
    aj_audit_record(client->service->setup.audit, &event);
}

/* No rule could allow it. */
static void forbid(Client *client, const char *reason)
{
    record(
        client,
        (AjEvent){ .subject = AJ_SIGNING_SERVICE, .verdict = AJ_VERDICT_DENY, .reason = reason });
    aj_summary_add_refusal(client->service->setup.summary, AJ_SIGNING_SERVICE, client->program,
                           reason);
    send_failure(client);
}

static void on_answer(AjAnswer answer, gpointer data)
{
    Client *client = data;

    client->is_asking = FALSE;
    record(client, (AjEvent){ .subject = client->subject,
                              .verdict = answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
                              .rule = client->rule,
                              .reason = client->detail,
                              .answered_by = answer.by });
    if (!answer.allowed) {
        g_autofree char *advice =
            g_strdup_printf("to allow it, under [services]: %s = allow", client->subject);

        aj_summary_add_refusal(client->service->setup.summary, client->subject, client->program,
                               advice);
    }

    if (client->hangup_watch == 0)
        drop(client);
    else if (answer.allowed)
        pass_on(client);
    else
        send_failure(client);
}

static char *show(AjBytes bytes)
{
    g_autofree char *text = g_strndup((const char *)bytes.data, bytes.length);

    return aj_text_escape_short(text, LONGEST_NAME);
}

/* The jail's own words come last. */
static char *describe(const AjSshSigning *signing, AjBytes comment)
{
    g_autofree char *key = show(comment);
    g_autofree char *name = show(signing->name);

    if (signing->purpose == AJ_PURPOSE_LOGIN)
        return g_strdup_printf("a login with the key '%s', as %s", key, name);
    if (signing->purpose == AJ_PURPOSE_COMMIT)
        return g_strdup_printf("a commit signature with the key '%s'", key);
    return g_strdup_printf("a signature with the key '%s', neither a login nor a commit%s%s", key,
                           *name == '\0' ? "" : ", in the namespace ", name);
}

static void ask(Client *client)
{
    /* So that "once" is one signature. */
    g_autofree char *variant =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, client->request->data, client->request->len);
    AjQuery query = { AJ_SECTION_SERVICES, client->subject, client->program, client->detail,
                      variant };

    client->is_asking = TRUE;
    aj_questions_ask(client->service->setup.questions, &query, on_answer, client);
}

static void judge(Client *client)
{
    AjBytes comment;

    /* The agent takes other spellings of a key too, whose fingerprints no rule would match. */
    if (!aj_ssh_find_key(body_of(client->reply), client->signing.key, &comment)) {
        forbid(client, "the SSH agent does not list that key; add it outside, with ssh-add");
        return;
    }

    g_autofree char *fingerprint = aj_ssh_fingerprint(client->signing.key);
    g_free(client->subject);
    g_free(client->detail);
    client->subject = aj_signing_make_subject(client->signing.purpose, fingerprint);
    client->detail = describe(&client->signing, comment);
    client->rule = aj_signing_judge(client->service->setup.plan->policy, client->subject);

    AjVerdict verdict = client->rule == NULL ? AJ_VERDICT_DENY : client->rule->verdict;
    if (verdict == AJ_VERDICT_ASK)
        ask(client);
    else
        on_answer((AjAnswer){ verdict == AJ_VERDICT_ALLOW, NULL }, client);
}

static void await_keys(Client *client)
{
    move(client, client->agent, G_IO_IN, client->reply, judge);
}

static void fetch_keys(Client *client)
{
    make_empty_message(client->reply, AJ_SSH_REQUEST_IDENTITIES);
    move(client, client->agent, G_IO_OUT, client->reply, await_keys);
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
    const AjSshAgentSetup *setup = &client->service->setup;
    AjSshRequestKind kind = aj_ssh_read_request(body_of(client->request), &client->signing);
    g_autoptr(GError) error = NULL;

    if (kind == AJ_SSH_FORBIDDEN) {
        forbid(client, "a jail can only list keys and sign; manage the SSH agent outside");
    } else if (kind == AJ_SSH_UNKNOWN_EXTENSION) {
        /* Clients try these as a matter of course. */
        send_failure(client);
    } else if (client->agent < 0 && !connect_agent(setup->plan, &client->agent, &error)) {
        aj_summary_add_warning(
            setup->summary, "cannot reach your SSH agent: %s; check SSH_AUTH_SOCK", error->message);
        send_failure(client);
    } else if (kind == AJ_SSH_SIGN) {
        fetch_keys(client);
    } else {
        pass_on(client);
    }
}

static void await_request(Client *client)
{
    move(client, client->socket, G_IO_IN, client->request, on_request);
}

/* An open question still points at its client. */
static gboolean on_hangup(int fd, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)fd;
    (void)condition;
    client->hangup_watch = 0;
    if (!client->is_asking)
        drop(client);
    return G_SOURCE_REMOVE;
}

static gboolean on_connection(int listener, GIOCondition condition, gpointer data)
{
    AjSshAgent *service = data;
    int socket = aj_socket_accept(listener, NULL);
    struct ucred peer;
    socklen_t size = sizeof peer;

    (void)condition;
    if (socket < 0 || service->clients->len == MAX_CLIENTS ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
        close_guarded(&socket);
        return G_SOURCE_CONTINUE;
    }

    Client *client = g_new(Client, 1);
    *client = (Client){
        .service = service,
        .socket = socket,
        .agent = -1,
        .hangup_watch = g_unix_fd_add(socket, G_IO_HUP, on_hangup, client),
        .request = g_byte_array_new(),
        .reply = g_byte_array_new(),
    };
    aj_caller_name(peer.pid, client->program, sizeof client->program);
    g_ptr_array_add(service->clients, client);
    await_request(client);
    return G_SOURCE_CONTINUE;
}

AjSshAgent *aj_ssh_agent_new(const AjSshAgentSetup *setup, int listener)
{
    AjSshAgent *service = g_new(AjSshAgent, 1);

    *service =
        (AjSshAgent){ *setup, listener, g_unix_fd_add(listener, G_IO_IN, on_connection, service),
                      g_ptr_array_new_with_free_func(client_free) };
    return service;
}

void aj_ssh_agent_free(AjSshAgent *service)
{
    g_source_remove(service->watch);
    close_guarded(&service->listener);
    g_ptr_array_unref(service->clients);
    g_free(service);
}
