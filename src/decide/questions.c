#include "decide/questions.h"

#include "common/error.h"
#include "decide/prompt.h"
#include "decide/question_text.h"
#include "store/answers.h"
#include "store/live.h"

enum {
    MAX_OPEN = 8,
    MAX_WAITERS = 512,
    /* After a burst of this many, one more question is allowed every few seconds. */
    BURST = 20,
    REFILL_US = 5 * G_USEC_PER_SEC,
    /* How long a bus without a notification server is left alone. */
    DESKTOP_RETRY_US = 60 * G_USEC_PER_SEC,
};

typedef struct {
    AjAnswered answered;
    gpointer data;
} Waiter;

typedef struct {
    AjQuestions *questions;
    char *id;
    char *key; /* of its subject */
    char *variant;
    AjSection section;
    char *subject;
    GArray *waiters;
    AjPrompt *prompt;
    guint timer;
} Question;

struct AjQuestions {
    AjQuestionsSetup setup;
    GPtrArray *open;
    GHashTable *for_this_run; /* key → AjAnswer */
    guint asked;
    gint64 paid_until; /* each question moves it on by REFILL_US */
    gint64 no_desktop_until;
};

static char *make_key(const AjQuery *query)
{
    return g_strdup_printf("%d %s", query->section, query->subject);
}

static gint64 setting(const AjQuestions *questions, AjSetting which)
{
    return aj_policy_number(questions->setup.policy, which);
}

static gboolean has_desktop(const AjQuestions *questions)
{
    return questions->setup.prompt_program != NULL &&
           g_get_monotonic_time() >= questions->no_desktop_until && aj_prompt_has_desktop();
}

static gboolean has_other_listener(const AjQuestions *questions)
{
    return setting(questions, AJ_SETTING_ASK) == AJ_ASK_WAIT ||
           aj_live_is_watched(questions->setup.store);
}

gboolean aj_questions_can_ask(const AjQuestions *questions)
{
    return setting(questions, AJ_SETTING_ASK) != AJ_ASK_NEVER &&
           (questions->open->len > 0 || has_desktop(questions) || has_other_listener(questions));
}

static gboolean is_yes_with_prefix(gpointer key, gpointer answer, gpointer prefix)
{
    return ((const AjAnswer *)answer)->allowed && g_str_has_prefix(key, prefix);
}

gboolean aj_questions_expect(const AjQuestions *questions, const char *host)
{
    g_autofree char *any_port = g_strconcat(host, ":", NULL);
    g_autofree char *prefix =
        make_key(&(AjQuery){ .section = AJ_SECTION_NETWORK, .subject = any_port });

    return aj_questions_can_ask(questions) ||
           g_hash_table_find(questions->for_this_run, is_yes_with_prefix, prefix) != NULL;
}

static void close_question(Question *question, AjAnswer answer)
{
    g_ptr_array_remove(question->questions->open, question);
    for (guint i = 0; i < question->waiters->len; i++) {
        const Waiter *waiter = &g_array_index(question->waiters, Waiter, i);

        waiter->answered(answer, waiter->data);
    }

    aj_live_withdraw_question(question->questions->setup.store, question->id);
    g_clear_pointer(&question->prompt, aj_prompt_free);
    g_clear_handle_id(&question->timer, g_source_remove);
    g_array_unref(question->waiters);
    g_free(question->id);
    g_free(question->key);
    g_free(question->variant);
    g_free(question->subject);
    g_free(question);
}

/* Takes `key`. */
static void settle_subject(AjQuestions *questions, char *key, AjAnswer answer)
{
    g_hash_table_replace(questions->for_this_run, key, g_memdup2(&answer, sizeof answer));
    for (guint i = questions->open->len; i > 0; i--) {
        Question *question = questions->open->pdata[i - 1];

        if (strcmp(question->key, key) == 0)
            close_question(question, answer);
    }
}

static gboolean settle(Question *question, AjChoice choice, const char *by, GError **error)
{
    const AjQuestionsSetup *setup = &question->questions->setup;
    AjAnswer answer = { choice >= AJ_CHOICE_ALLOW_ONCE, by };
    g_autofree char *subject = g_strdup(question->subject);
    AjRule line = {
        .section = question->section,
        .subject = subject,
        .verdict = answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
    };
    g_autoptr(GError) failure = NULL;

    /* Those waiting go on first, and the disk comes after. */
    if (choice == AJ_CHOICE_ALLOW_ONCE || choice == AJ_CHOICE_DENY_ONCE)
        close_question(question, answer);
    else
        settle_subject(question->questions, g_strdup(question->key), answer);
    if ((choice != AJ_CHOICE_ALLOW_ALWAYS && choice != AJ_CHOICE_DENY_ALWAYS) ||
        aj_answers_remember(setup->store, setup->policy->context, &line, &failure))
        return TRUE;

    g_prefix_error(&failure, "the answer on %s holds for this run only: ", subject);
    aj_summary_add_warning(setup->summary, "%s", failure->message);
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

static void on_prompt_reply(const AjPromptReply *reply, gpointer data)
{
    Question *question = data;
    AjQuestions *questions = question->questions;

    if (reply == NULL) {
        aj_summary_add_warning(questions->setup.summary,
                               "the desktop prompt crashed, which counted as a no");
        close_question(question, (AjAnswer){ FALSE, "nobody" });
        return;
    }

    if (reply->outcome == AJ_PROMPT_NO_SERVER)
        questions->no_desktop_until = g_get_monotonic_time() + DESKTOP_RETRY_US;
    if (reply->outcome == AJ_PROMPT_CHOSEN)
        settle(question, reply->choice, "desktop", NULL);
    else if (reply->outcome != AJ_PROMPT_NO_BUTTONS && !has_other_listener(questions))
        close_question(question, (AjAnswer){ FALSE, "nobody" });
}

static gboolean on_timeout(gpointer question)
{
    close_question(question, (AjAnswer){ FALSE, "timeout" });
    return G_SOURCE_REMOVE;
}

/* FALSE where it could be put to nobody. */
static gboolean publish(Question *question, const AjQuery *query)
{
    const AjQuestions *questions = question->questions;
    const AjQuestionsSetup *setup = &questions->setup;
    gint64 limit = setting(questions, AJ_SETTING_ASK_TIMEOUT);
    AjQuestionText text = { question->id, setup->run, setup->policy->context, query };
    g_autoptr(GString) json = aj_question_to_json(&text);
    gboolean posted = aj_live_post_question(setup->store, question->id, json);
    int timeout_ms = limit > G_MAXINT ? 0 : (int)limit;

    /* After a suspension, an answer that came meanwhile goes ahead of the timer. */
    if (timeout_ms > 0)
        question->timer =
            g_timeout_add_full(G_PRIORITY_DEFAULT + 1, timeout_ms, on_timeout, question, NULL);
    if (has_desktop(questions)) {
        AjPromptRequest request = { .timeout_ms = timeout_ms };
        g_autoptr(GError) error = NULL;

        aj_question_to_prompt(&text, &request);
        question->prompt =
            aj_prompt_new(setup->prompt_program, &request, on_prompt_reply, question, &error);
        if (error != NULL)
            aj_summary_add_warning(setup->summary, "%s", error->message);
    }
    return question->prompt != NULL || (posted && has_other_listener(questions));
}

static gboolean take_turn(AjQuestions *questions)
{
    gint64 now = g_get_monotonic_time();
    gint64 paid_until = MAX(questions->paid_until, now) + REFILL_US;

    if (questions->open->len == MAX_OPEN || paid_until > now + (gint64)BURST * REFILL_US)
        return FALSE;
    questions->paid_until = paid_until;
    return TRUE;
}

static Question *find_equal(const AjQuestions *questions, const AjQuery *query)
{
    g_autofree char *key = make_key(query);

    for (guint i = 0; i < questions->open->len; i++) {
        Question *question = questions->open->pdata[i];

        if (strcmp(question->key, key) == 0 && g_strcmp0(question->variant, query->variant) == 0)
            return question;
    }
    return NULL;
}

const AjAnswer *aj_questions_standing_answer(const AjQuestions *questions, const AjQuery *query)
{
    g_autofree char *key = make_key(query);

    return g_hash_table_lookup(questions->for_this_run, key);
}

gboolean aj_questions_foresee(const AjQuestions *questions, const AjQuery *query, AjAnswer *answer)
{
    const AjAnswer *given = aj_questions_standing_answer(questions, query);

    *answer = given != NULL ? *given : (AjAnswer){ FALSE, "nobody" };
    return given != NULL || !aj_questions_can_ask(questions);
}

static void open_question(AjQuestions *questions, const AjQuery *query, Waiter waiter)
{
    Question *question = g_new(Question, 1);

    *question = (Question){
        .questions = questions,
        .id = g_strdup_printf("%.6s-%u", questions->setup.run, ++questions->asked),
        .key = make_key(query),
        .variant = g_strdup(query->variant),
        .section = query->section,
        .subject = g_strdup(query->subject),
        .waiters = g_array_new(FALSE, FALSE, sizeof(Waiter)),
    };
    g_array_append_val(question->waiters, waiter);
    g_ptr_array_add(questions->open, question);
    if (!publish(question, query))
        close_question(question, (AjAnswer){ FALSE, "nobody" });
}

void aj_questions_ask(AjQuestions *questions, const AjQuery *query, AjAnswered answered,
                      gpointer data)
{
    Question *equal = find_equal(questions, query);
    Waiter waiter = { answered, data };
    AjAnswer known;

    if (aj_questions_foresee(questions, query, &known))
        answered(known, data);
    else if (equal != NULL && equal->waiters->len < MAX_WAITERS)
        g_array_append_val(equal->waiters, waiter);
    else if (equal == NULL && take_turn(questions))
        open_question(questions, query, waiter);
    else
        answered((AjAnswer){ FALSE, "limit" }, data);
}

gboolean aj_questions_answer(AjQuestions *questions, const char *id, AjChoice choice,
                             const char *by, GError **error)
{
    for (guint i = 0; i < questions->open->len; i++)
        if (strcmp(((const Question *)questions->open->pdata[i])->id, id) == 0)
            return settle(questions->open->pdata[i], choice, by, error);
    return aj_fail(error, "the question %s is no longer open; see agentjail pending", id);
}

AjQuestions *aj_questions_new(const AjQuestionsSetup *setup)
{
    AjQuestions *questions = g_new(AjQuestions, 1);

    *questions = (AjQuestions){
        .setup = *setup,
        .open = g_ptr_array_new(),
        .for_this_run = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return questions;
}

void aj_questions_free(AjQuestions *questions)
{
    while (questions->open->len > 0)
        close_question(questions->open->pdata[0], (AjAnswer){ FALSE, "nobody" });
    aj_prompt_reap_all();
    g_ptr_array_unref(questions->open);
    g_hash_table_unref(questions->for_this_run);
    g_free(questions);
}
