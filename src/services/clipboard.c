/* Pastes from the user's clipboard into the jail. */

#include <glib-unix.h>

#include "common/fd.h"
#include "policy/clipboard.h"
#include "protocol/clipboard_protocol.h"
#include "protocol/message.h"
#include "services/host_clipboard.h"
#include "services/service.h"
#include "store/live.h"

/* Password managers offer this type beside what they copy. */
#define SECRET_MARK "x-kde-passwordManagerHint"

enum {
    MAX_REQUESTS = 8,
    KEY_SECONDS = 5,
    LONGEST_LIST = 65536,
};

typedef struct {
    AjClient client;
    guint32 wanted;
    gint64 key; /* when the paste key that allowed it was pressed, or 0 */
    const char *answered_by;
    AjClipboardRead *read;
    guint32 chosen; /* the type of `content` */
    int content;
} Request;

static const AjFileMap *get_files(const Request *request)
{
    return request->client.service->decider->run->plan->files;
}

static const char *name_type(guint32 type)
{
    return aj_clipboard_types[g_bit_nth_lsf(type, -1)];
}

static AjAction make_action(const Request *request)
{
    return (AjAction){ AJ_SECTION_SERVICES,
                       aj_clipboard_judge(aj_decider_policy(request->client.service->decider)),
                       .subject = AJ_CLIPBOARD_SERVICE };
}

/* Replies and frees the request. */
static void fail(Request *request, const char *problem)
{
    AjClipboardReply reply = { 0 };

    g_snprintf(reply.problem, sizeof reply.problem, "nothing was pasted: %s", problem);
    aj_message_send(request->client.socket, &reply, sizeof reply, -1, MSG_DONTWAIT);
    aj_client_drop(&request->client);
}

/* Refuses for a reason that no rule would change. */
static void forbid(Request *request, const char *cure)
{
    aj_decide_forbid(request->client.service->decider, make_action(request), cure,
                     request->answered_by);
    fail(request, cure);
}

static gboolean is_recent(gint64 key)
{
    return g_get_monotonic_time() - key < KEY_SECONDS * G_TIME_SPAN_SECOND;
}

/* An agent may answer one key by reading an image and then a text, so each has its own record. */
static gint64 *find_spent_key(const Request *request, guint32 types)
{
    AjSpentKeys *spent = request->client.service->data;

    return types & AJ_CLIPBOARD_TEXT ? &spent->on_text : &spent->on_image;
}

static gboolean on_hang_up(G_GNUC_UNUSED int socket, G_GNUC_UNUSED GIOCondition condition,
                           gpointer data)
{
    AjClient *client = data;

    client->watch = 0;
    aj_client_drop(client);
    return G_SOURCE_REMOVE;
}

/* `types` are the content's or, without content, all that the clipboard has. */
static void deliver(Request *request, guint32 types)
{
    AjClipboardReply reply = { .types = types };
    AjAction action = make_action(request);

    if (request->key != 0 && request->content >= 0) {
        gint64 *spent = find_spent_key(request, types);

        if (*spent >= request->key) {
            forbid(request, "another program has used your paste key; press it again");
            return;
        }
        *spent = request->key;
    }
    action.reason = request->content >= 0 ? name_type(types) : "the list of types";
    aj_decide_record(request->client.service->decider, &action,
                     (AjAnswer){ .allowed = TRUE, .by = request->answered_by });
    aj_message_send(request->client.socket, &reply, sizeof reply, request->content, MSG_DONTWAIT);
}

static void read_host(Request *request, const char *type, AjClipboardReadDone done)
{
    g_autoptr(GError) error = NULL;

    g_clear_pointer(&request->read, aj_host_clipboard_read_free);
    request->read = aj_host_clipboard_read(get_files(request), type, done, request, &error);
    if (request->read == NULL)
        forbid(request, error->message);
}

static void fail_to_read(Request *request, const GError *error)
{
    if (error != NULL)
        forbid(request, error->message);
    else
        fail(request, "the clipboard is empty, or the display is gone");
}

static void on_content(int content, const GError *error, gpointer data);

static void on_types(int file, const GError *error, gpointer data)
{
    Request *request = data;
    g_autoptr(GString) list = file < 0 ? NULL : aj_fd_read_all(file, LONGEST_LIST);
    g_auto(GStrv) names = g_strsplit(list != NULL ? list->str : "", "\n", -1);
    guint32 offered = 0;

    aj_fd_clear(&file);
    for (char **name = names; *name != NULL; name++)
        offered |= aj_clipboard_type_bit(*name);

    if (list == NULL) {
        fail_to_read(request, error);
    } else if (g_strv_contains((const char *const *)names, SECRET_MARK)) {
        forbid(request, "a password manager has marked it as secret; if the jail must have it, "
                        "paste with your terminal's own key");
    } else if (request->wanted == 0) {
        deliver(request, offered);
    } else if (request->content >= 0 && (offered & request->chosen)) {
        deliver(request, request->chosen);
    } else if (request->key != 0 && !is_recent(request->key)) {
        /* A jail that suspends itself suspends us too, until something else has been copied. */
        forbid(request, "too much time has passed since your paste key; press it again");
    } else if (request->content < 0 && (offered & request->wanted)) {
        request->chosen = 1U << g_bit_nth_lsf(offered & request->wanted, -1);
        read_host(request, name_type(request->chosen), on_content);
    } else {
        fail(request, "the clipboard holds nothing of that type");
    }
}

/* The types are listed again, since a password may have been copied in the meantime. */
static void on_content(int content, const GError *error, gpointer data)
{
    Request *request = data;

    request->content = content;
    if (content < 0)
        fail_to_read(request, error);
    else
        read_host(request, NULL, on_types);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Request *request = data;

    request->answered_by = answer.by;
    if (answer.allowed)
        read_host(request, NULL, on_types);
    else
        fail(request, action->cure);
}

/*
 * Returns when the paste key that answers this request was pressed, or 0. The key is newer than a
 * no for this run, and so beats it. It does not beat a no that is to hold always.
 */
static gint64 find_key(const Request *request, const AjRule *rule)
{
    const AjDecider *decider = request->client.service->decider;
    AjQuery query = { AJ_SECTION_SERVICES, .subject = AJ_CLIPBOARD_SERVICE };
    AjAnswer answer;

    if (rule == NULL || rule->verdict != AJ_VERDICT_ASK ||
        aj_policy_number(aj_decider_policy(decider), AJ_SETTING_ASK) == AJ_ASK_NEVER ||
        (aj_questions_answer_now(decider->questions, &query, &answer) &&
         (answer.allowed || answer.is_always || strcmp(answer.by, "remembered") == 0)))
        return 0;

    gint64 key = aj_live_last_paste_key(decider->run->store, decider->run->id);
    gboolean is_spent = request->wanted != 0 && *find_spent_key(request, request->wanted) >= key;
    return !is_spent && is_recent(key) ? key : 0;
}

static void decide(Request *request)
{
    AjAction action = make_action(request);
    g_autoptr(GError) error = NULL;
    g_autofree char *program = aj_host_clipboard_find(get_files(request), &error);

    /* The user is not asked for what cannot be done. */
    if (program == NULL && action.rule != NULL && action.rule->verdict != AJ_VERDICT_DENY) {
        forbid(request, error->message);
        return;
    }
    request->key = find_key(request, action.rule);
    if (request->key != 0)
        on_decided(&action, (AjAnswer){ .allowed = TRUE, .by = "key" }, request);
    else
        aj_decide(request->client.service->decider, &action, on_decided, request,
                  &request->client.pending);
}

static gboolean on_request(int socket, GIOCondition condition, gpointer data)
{
    Request *request = data;
    AjClipboardRequest message;

    if (aj_service_receive(socket, &message, sizeof message) != sizeof message)
        return on_hang_up(socket, condition, request);

    request->wanted = message.types;
    request->client.watch = g_unix_fd_add(socket, G_IO_HUP, on_hang_up, request);
    decide(request);
    return G_SOURCE_REMOVE;
}

static void start(AjClient *client)
{
    ((Request *)client)->content = -1;
    client->watch = g_unix_fd_add(client->socket, G_IO_IN, on_request, client);
}

static void stop(AjClient *client)
{
    Request *request = (Request *)client;

    g_clear_pointer(&request->read, aj_host_clipboard_read_free);
    /* This memory does not count against the jail's limit, so the jail must not keep it. */
    if (request->content >= 0 && ftruncate(request->content, 0) < 0)
        aj_summary_add_warning(client->service->decider->summary, "cannot free what was pasted");
    aj_fd_clear(&request->content);
}

const AjServiceClass aj_clipboard_service = { MAX_REQUESTS, sizeof(Request), start, stop };
