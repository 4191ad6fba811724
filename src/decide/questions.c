#include "decide/questions.h"

#include "common/error.h"
#include "common/fd.h"
#include "decide/notification.h"
#include "decide/rate_limit.h"
#include "decide/remembered.h"
#include "policy/change.h"
#include "store/askers.h"

enum {
    MAX_OPEN = 8,
    MAX_OPEN_HOST_PORTS = 4, /* so that a port scan leaves room for other questions */
    MAX_ASKERS = 8,          /* of one question, since a notification must name them all */
    MAX_WAITERS = 512,
    QUESTION_BURST = 20,
    NEWS_MS = 30000,
    /* After finding no notification server on the bus, wait this long before trying again. */
    DESKTOP_RETRY_US = 60 * G_USEC_PER_SEC,
};

typedef struct {
    AjAnswered answered;
    gpointer data;
} Waiter;

typedef struct {
    AjQuestions *questions;
    AjQuestionText text;
    GStringChunk *texts; /* of its query */
    char *key;           /* the section and the subject */
    GArray *waiters;
    AjNotification *notification;
    guint timer;
} Question;

struct AjQuestions {
    const AjRunContext *run;
    const char *prompt_program;
    AjSummary *summary;
    GPtrArray *open;
    GHashTable *standing;   /* key → AjAnswer */
    GHashTable *remembered; /* likewise, from other jails */
    char *remembered_stamp;
    AjPrompt *news;
    guint asked;
    gint64 rate_clock;
    gint64 no_desktop_until;
};

/* A file or a command that is named like an option must not share a request's answer. */
static char *make_key(const AjQuery *query)
{
    return g_strdup_printf("%d%c%s", query->section, aj_query_is_request(query) ? '+' : ' ',
                           query->subject);
}

static gint64 setting(const AjQuestions *questions, AjSetting which)
{
    return aj_policy_number(questions->run->plan->policy, which);
}

static gboolean has_desktop(const AjQuestions *questions)
{
    return questions->prompt_program != NULL &&
           g_get_monotonic_time() >= questions->no_desktop_until && aj_prompt_has_desktop();
}

static gboolean has_terminal_answerer(const AjQuestions *questions)
{
    return setting(questions, AJ_SETTING_ASK) == AJ_ASK_WAIT ||
           aj_live_is_watched(questions->run->store);
}

gboolean aj_questions_can_ask(const AjQuestions *questions)
{
    return setting(questions, AJ_SETTING_ASK) != AJ_ASK_NEVER &&
           (questions->open->len > 0 || has_desktop(questions) || has_terminal_answerer(questions));
}

static void add_remembered(const AjQuery *query, gboolean allowed, gpointer table)
{
    AjAnswer answer = { allowed, .by = "remembered", .is_standing = TRUE };

    g_hash_table_replace(table, make_key(query), g_memdup2(&answer, sizeof answer));
}

static GHashTable *get_remembered(AjQuestions *questions)
{
    g_autofree char *before = questions->remembered_stamp;

    questions->remembered_stamp = aj_remembered_stamp(questions->run);
    if (g_strcmp0(before, questions->remembered_stamp) != 0) {
        g_hash_table_remove_all(questions->remembered);
        aj_remembered_read(questions->run, add_remembered, questions->remembered);
    }
    return questions->remembered;
}

static gboolean is_yes_with_prefix(gpointer key, gpointer answer, gpointer prefix)
{
    return ((const AjAnswer *)answer)->allowed && g_str_has_prefix(key, prefix);
}

gboolean aj_questions_may_allow_host(AjQuestions *questions, const char *host)
{
    g_autofree char *any_port = host == NULL ? g_strdup("") : g_strconcat(host, ":", NULL);
    g_autofree char *prefix =
        make_key(&(AjQuery){ .section = AJ_SECTION_NETWORK, .subject = any_port });

    return aj_questions_can_ask(questions) ||
           g_hash_table_find(questions->standing, is_yes_with_prefix, prefix) != NULL ||
           g_hash_table_find(get_remembered(questions), is_yes_with_prefix, prefix) != NULL;
}

static void close_question(Question *question, AjAnswer answer)
{
    g_ptr_array_remove(question->questions->open, question);
    for (guint i = 0; i < question->waiters->len; i++) {
        const Waiter *waiter = &g_array_index(question->waiters, Waiter, i);

        waiter->answered(answer, waiter->data);
    }

    aj_live_withdraw_question(question->questions->run->store, question->text.id);
    g_clear_pointer(&question->notification, aj_notification_free);
    g_clear_handle_id(&question->timer, g_source_remove);
    g_array_unref(question->waiters);
    g_string_chunk_free(question->texts);
    g_free(question->text.id);
    g_free(question->text.topic);
    g_free(question->text.joins);
    g_free(question->key);
    g_free(question);
}

/* Takes `key`. */
static void set_standing_answer(AjQuestions *questions, char *key, AjAnswer answer)
{
    g_hash_table_replace(questions->standing, key, g_memdup2(&answer, sizeof answer));
    for (guint i = questions->open->len; i > 0; i--) {
        Question *question = questions->open->pdata[i - 1];

        if (strcmp(question->key, key) == 0)
            close_question(question, answer);
    }
}

static gboolean apply_choice(Question *question, AjChoice choice, const char *by, GError **error)
{
    AjQuestions *questions = question->questions;
    AjAnswer answer = { choice >= AJ_CHOICE_ALLOW_ONCE, by,
                        choice != AJ_CHOICE_ALLOW_ONCE && choice != AJ_CHOICE_DENY_ONCE,
                        choice == AJ_CHOICE_ALLOW_ALWAYS || choice == AJ_CHOICE_DENY_ALWAYS };
    /* No line could stand for one change to a file, and a grant is kept by whoever asked. */
    gboolean is_remembered = answer.is_always && !question->text.query.is_grant &&
                             question->text.query.section != AJ_SECTION_FILESYSTEM;
    g_autofree char *subject = g_strdup(question->text.query.subject);
    AjRule line = {
        .section = question->text.query.section,
        .subject = subject,
        .verdict = answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
    };
    g_autoptr(GError) failure = NULL;

    /* Release the waiting actions before the slow write to disk. */
    if (answer.is_standing && !(answer.allowed && question->text.query.is_grant))
        set_standing_answer(questions, g_strdup(question->key), answer);
    else
        close_question(question, answer);
    if (!is_remembered || aj_remembered_add(questions->run, &line, &failure))
        return TRUE;

    g_prefix_error(&failure, "the answer on %s holds for this run only: ", subject);
    aj_summary_add_warning(questions->summary, "%s", failure->message);
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

static void on_prompt_reply(const AjPromptReply *reply, gpointer data)
{
    Question *question = data;
    AjQuestions *questions = question->questions;

    if (reply == NULL) {
        aj_summary_add_warning(questions->summary,
                               "the desktop prompt crashed, which counted as a no");
        close_question(question, (AjAnswer){ .by = "nobody" });
        return;
    }

    if (reply->outcome == AJ_PROMPT_NO_SERVER)
        questions->no_desktop_until = g_get_monotonic_time() + DESKTOP_RETRY_US;
    if (reply->outcome == AJ_PROMPT_CHOSEN)
        apply_choice(question, reply->choice, "desktop", NULL);
    else if (!has_terminal_answerer(questions))
        close_question(question, (AjAnswer){ .by = "nobody" });
}

static gboolean on_timeout(gpointer question)
{
    close_question(question, (AjAnswer){ .by = "timeout" });
    return G_SOURCE_REMOVE;
}

/*
 * A command, a request or a port means something else in each worktree, so only connections and
 * grants are shared.
 */
static gboolean is_shared(const AjQuery *query)
{
    return query->variant == NULL && (query->is_grant ? query->section != AJ_SECTION_PORTS
                                                      : query->section == AJ_SECTION_NETWORK);
}

/* Fills in the topic, and the questions of other jails that this one joins. */
static void join_others(Question *question)
{
    AjQuestionText *text = &question->text;
    g_autoptr(GPtrArray) others = NULL;

    for (guint group = 0; others == NULL || others->len >= MAX_ASKERS; group++) {
        g_autofree char *repository =
            aj_store_name_for_path(text->run->plan->policy->context->repository);
        g_autofree char *whole =
            g_strdup_printf("%s %u %d %s\n%s", repository, group, text->query.is_grant,
                            question->key, text->query.detail != NULL ? text->query.detail : "");

        g_free(text->topic);
        g_clear_pointer(&others, g_ptr_array_unref);
        text->topic = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
        others = aj_askers_list(text->run->store, text->topic);
    }

    GString *ids = g_string_new(NULL);
    for (guint i = 0; i < others->len; i++)
        g_string_append_printf(ids, "%s ", (char *)g_hash_table_lookup(others->pdata[i], "id"));
    text->joins = g_string_free(ids, FALSE);
}

static gboolean post(Question *question)
{
    const AjStore *store = question->text.run->store;
    aj_autofd int lock = is_shared(&question->text.query) ? aj_askers_lock(store) : -1;

    if (lock >= 0)
        join_others(question);

    g_autoptr(GString) json = aj_question_to_json(&question->text);
    return aj_live_post_question(store, question->text.id, json);
}

/* Posts the question for `agentjail pending` and the desktop. FALSE if nobody can see it. */
static gboolean publish(Question *question)
{
    const AjQuestions *questions = question->questions;
    gint64 limit = setting(questions, AJ_SETTING_ASK_TIMEOUT);
    gboolean posted = post(question);
    int timeout_ms = limit > G_MAXINT ? 0 : (int)limit;

    /* The low priority lets an answer given while the run was suspended win over the timer. */
    if (timeout_ms > 0)
        question->timer =
            g_timeout_add_full(G_PRIORITY_DEFAULT + 1, timeout_ms, on_timeout, question, NULL);
    if (has_desktop(questions))
        question->notification = aj_notification_new(
            &(AjNotificationSetup){ &question->text, questions->prompt_program, questions->summary,
                                    timeout_ms, on_prompt_reply, question });
    return question->notification != NULL || (posted && has_terminal_answerer(questions));
}

static Question *find_equal(const AjQuestions *questions, const AjQuery *query)
{
    g_autofree char *key = make_key(query);

    for (guint i = 0; i < questions->open->len; i++) {
        Question *question = questions->open->pdata[i];

        if (strcmp(question->key, key) == 0 &&
            g_strcmp0(question->text.query.variant, query->variant) == 0)
            return question;
    }
    return NULL;
}

gboolean aj_questions_answer_now(AjQuestions *questions, const AjQuery *query, AjAnswer *answer)
{
    g_autofree char *key = make_key(query);
    const AjAnswer *given = g_hash_table_lookup(questions->standing, key);

    if (given == NULL)
        given = g_hash_table_lookup(get_remembered(questions), key);
    *answer = given != NULL ? *given : (AjAnswer){ .by = "nobody" };
    return given != NULL || !aj_questions_can_ask(questions);
}

static void open_question(AjQuestions *questions, const AjQuery *query, Waiter waiter)
{
    Question *question = g_new(Question, 1);

    *question = (Question){
        .questions = questions,
        .text = { g_strdup_printf("%.6s-%u", questions->run->id, ++questions->asked),
                  questions->run, .query = *query },
        .texts = g_string_chunk_new(256),
        .key = make_key(query),
        .waiters = g_array_new(FALSE, FALSE, sizeof(Waiter)),
    };

    AjQuery *copy = &question->text.query;
    const char **fields[] = { &copy->subject, &copy->program, &copy->detail, &copy->variant };
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        if (*fields[i] != NULL)
            *fields[i] = g_string_chunk_insert(question->texts, *fields[i]);

    g_array_append_val(question->waiters, waiter);
    g_ptr_array_add(questions->open, question);
    if (!publish(question))
        close_question(question, (AjAnswer){ .by = "nobody" });
}

static gboolean is_host_port(const AjQuery *query)
{
    return query->section == AJ_SECTION_NETWORK && g_str_has_prefix(query->subject, "localhost:");
}

static gboolean has_room(const AjQuestions *questions, const AjQuery *query)
{
    guint host_ports = 0;

    for (guint i = 0; is_host_port(query) && i < questions->open->len; i++)
        host_ports += is_host_port(&((const Question *)questions->open->pdata[i])->text.query);
    return questions->open->len < MAX_OPEN && host_ports < MAX_OPEN_HOST_PORTS;
}

void aj_questions_ask(AjQuestions *questions, const AjQuery *query, AjAnswered answered,
                      gpointer data)
{
    Question *equal = find_equal(questions, query);
    Waiter waiter = { answered, data };

    if (equal != NULL && equal->waiters->len < MAX_WAITERS)
        g_array_append_val(equal->waiters, waiter);
    else if (equal == NULL && has_room(questions, query) &&
             aj_rate_limit_take(&questions->rate_clock, QUESTION_BURST))
        open_question(questions, query, waiter);
    else
        answered((AjAnswer){ .by = "limit" }, data);
}

static void ignore_reply(G_GNUC_UNUSED const AjPromptReply *reply, G_GNUC_UNUSED gpointer data)
{
}

void aj_questions_tell(AjQuestions *questions, const char *news)
{
    AjPromptRequest request = { .timeout_ms = NEWS_MS, .is_news = TRUE, .title = "agentjail" };

    g_snprintf(request.body, sizeof request.body, "%s", news);
    g_clear_pointer(&questions->news, aj_prompt_free);
    if (has_desktop(questions))
        questions->news =
            aj_prompt_new(questions->prompt_program, &request, ignore_reply, NULL, NULL);
}

static gboolean is_revoked(gpointer key, G_GNUC_UNUSED gpointer answer, gpointer rule)
{
    char *subject;
    AjSection section = g_ascii_strtoull(key, &subject, 10);

    return aj_revoke_names(rule, section, subject + 1);
}

gboolean aj_questions_forget(AjQuestions *questions, const AjRule *rule)
{
    guint count = g_hash_table_foreach_remove(questions->standing, is_revoked, (gpointer)rule);

    return count + g_hash_table_foreach_remove(questions->remembered, is_revoked, (gpointer)rule) >
           0;
}

void aj_questions_reread(AjQuestions *questions)
{
    g_clear_pointer(&questions->remembered_stamp, g_free);
}

void aj_questions_withdraw(AjQuestions *questions, const AjQuery *query, AjAnswer answer)
{
    Question *question = find_equal(questions, query);

    if (question != NULL)
        close_question(question, answer);
}

static Question *find_by_id(const AjQuestions *questions, const char *id)
{
    for (guint i = 0; i < questions->open->len; i++)
        if (strcmp(((const Question *)questions->open->pdata[i])->text.id, id) == 0)
            return questions->open->pdata[i];
    return NULL;
}

void aj_questions_dismiss(AjQuestions *questions, const char *id)
{
    Question *question = find_by_id(questions, id);

    if (question == NULL)
        return;
    g_clear_pointer(&question->notification, aj_notification_free);
    on_prompt_reply(&(AjPromptReply){ .outcome = AJ_PROMPT_CLOSED }, question);
}

gboolean aj_questions_answer(AjQuestions *questions, const char *id, AjChoice choice,
                             const char *by, GError **error)
{
    Question *question = find_by_id(questions, id);

    if (question != NULL && question->text.query.is_grant && choice == AJ_CHOICE_ALLOW_ONCE)
        return aj_fail(error, "a grant cannot be given once, since it lasts until you revoke it; "
                              "allow it for the run");
    return question != NULL
               ? apply_choice(question, choice, by, error)
               : aj_fail(error, "the question %s is no longer open; see agentjail pending", id);
}

AjQuestions *aj_questions_new(const AjRunContext *run, const char *prompt_program,
                              AjSummary *summary)
{
    AjQuestions *questions = g_new(AjQuestions, 1);

    *questions = (AjQuestions){
        .run = run,
        .prompt_program = prompt_program,
        .summary = summary,
        .open = g_ptr_array_new(),
        .standing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .remembered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return questions;
}

void aj_questions_refuse_all(AjQuestions *questions)
{
    while (questions->open->len > 0)
        close_question(questions->open->pdata[0], (AjAnswer){ .by = "nobody" });
}

void aj_questions_free(AjQuestions *questions)
{
    aj_questions_refuse_all(questions);
    g_clear_pointer(&questions->news, aj_prompt_free);
    aj_prompt_reap_all();
    g_ptr_array_unref(questions->open);
    g_hash_table_unref(questions->standing);
    g_hash_table_unref(questions->remembered);
    g_free(questions->remembered_stamp);
    g_free(questions);
}
