#include "decide/notification.h"

#include "common/fd.h"
#include "store/askers.h"

enum {
    TURN_CHECK_MS = 300,
};

struct AjNotification {
    AjNotificationSetup setup;
    AjPrompt *prompt;
    GPtrArray *named; /* the askers that the prompt names, which are all that its reply covers */
    guint turn_check;
};

static gboolean check_turn(gpointer data);

static void tell_others(const AjNotification *notification, AjControlKind kind, AjChoice choice)
{
    const AjQuestionText *text = notification->setup.text;

    for (guint i = 0; i < notification->named->len; i++) {
        GHashTable *asker = notification->named->pdata[i];
        const char *id = g_hash_table_lookup(asker, "id");
        aj_autofd int sent = g_strcmp0(id, text->id) == 0
                                 ? -1
                                 : aj_askers_send(text->run->store, asker, kind, choice);

        /* A suspended jail would leave its question listed. */
        if (sent >= 0 && kind == AJ_CONTROL_ANSWER_FROM_DESKTOP)
            aj_live_withdraw_question(text->run->store, id);
    }
}

static void on_reply(const AjPromptReply *reply, gpointer data)
{
    AjNotification *notification = data;

    if (reply == NULL) {
        notification->setup.replied(NULL, notification->setup.data);
    } else if (reply->outcome == AJ_PROMPT_REPLACED || reply->outcome == AJ_PROMPT_NO_BUTTONS) {
        /* The low priority lets an answer that the last asker has passed on come first. */
        if (notification->setup.text->topic != NULL)
            notification->turn_check = g_timeout_add_full(G_PRIORITY_DEFAULT + 1, TURN_CHECK_MS,
                                                          check_turn, notification, NULL);
    } else {
        tell_others(notification,
                    reply->outcome == AJ_PROMPT_CHOSEN ? AJ_CONTROL_ANSWER_FROM_DESKTOP
                                                       : AJ_CONTROL_DISMISSED,
                    reply->choice);
        notification->setup.replied(reply, notification->setup.data);
    }
}

/* With `if_unshown`, it returns FALSE if another asker shows the question. */
static gboolean take_turn(AjNotification *notification, gboolean if_unshown,
                          AjPromptRequest *request)
{
    const AjQuestionText *text = notification->setup.text;
    const AjStore *store = text->run->store;
    aj_autofd int lock G_GNUC_UNUSED = aj_askers_lock(store);

    if (if_unshown && aj_askers_is_shown(store, text->topic))
        return FALSE;
    g_ptr_array_unref(notification->named);
    notification->named = aj_askers_list(store, text->topic);
    aj_askers_take_turn(store, text->topic, text->id, request);
    return TRUE;
}

static gboolean is_own(gconstpointer asker, gconstpointer id)
{
    return g_strcmp0(g_hash_table_lookup((GHashTable *)asker, "id"), id) == 0;
}

static void show(AjNotification *notification, AjPromptRequest *request)
{
    const AjNotificationSetup *setup = &notification->setup;
    g_autoptr(GError) error = NULL;

    /* The reply covers this jail in any case, so it must be named even if it is not listed. */
    if (!g_ptr_array_find_with_equal_func(notification->named, setup->text->id, is_own, NULL))
        g_ptr_array_add(notification->named, aj_question_to_table(setup->text));

    request->timeout_ms = setup->timeout_ms;
    aj_question_to_prompt(setup->text, notification->named, request);
    g_clear_pointer(&notification->prompt, aj_prompt_free);
    notification->prompt = aj_prompt_new(setup->program, request, on_reply, notification, &error);
    if (error != NULL)
        aj_summary_add_warning(setup->summary, "%s", error->message);
}

static gboolean check_turn(gpointer data)
{
    AjNotification *notification = data;
    const AjQuestionText *text = notification->setup.text;
    AjPromptRequest request = { 0 };

    if (aj_askers_is_shown(text->run->store, text->topic) ||
        !take_turn(notification, TRUE, &request))
        return G_SOURCE_CONTINUE;

    notification->turn_check = 0;
    show(notification, &request);
    if (notification->prompt == NULL)
        aj_askers_end_turn(text->run->store, text->topic, text->id);
    return G_SOURCE_REMOVE;
}

AjNotification *aj_notification_new(const AjNotificationSetup *setup)
{
    AjNotification *notification = g_new(AjNotification, 1);
    AjPromptRequest request = { 0 };

    *notification = (AjNotification){
        .setup = *setup,
        .named = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref),
    };
    if (setup->text->topic != NULL)
        take_turn(notification, FALSE, &request);
    show(notification, &request);
    if (notification->prompt == NULL)
        g_clear_pointer(&notification, aj_notification_free);
    return notification;
}

void aj_notification_free(AjNotification *notification)
{
    const AjQuestionText *text = notification->setup.text;

    if (text->topic != NULL)
        aj_askers_end_turn(text->run->store, text->topic, text->id);
    g_clear_pointer(&notification->prompt, aj_prompt_free);
    g_clear_handle_id(&notification->turn_check, g_source_remove);
    g_ptr_array_unref(notification->named);
    g_free(notification);
}
