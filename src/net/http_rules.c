#include "net/http_rules.h"

#include "common/text.h"
#include "policy/http.h"

enum {
    LONGEST_SUBJECT = 200,
};

typedef struct {
    const AjEgress *egress;
    const AjRule *rule;
    char *subject;
    char *program;
    guint32 id;
    AjHttpVerdict done;
    gpointer data;
} Case;

static void conclude(AjAnswer answer, gpointer data)
{
    g_autofree Case *pending = data;
    g_autofree char *subject = pending->subject;
    g_autofree char *owned = pending->program;
    const char *program = *owned == '\0' ? NULL : owned;
    g_autofree char *rule = aj_rule_describe(pending->rule);
    g_autofree char *refusal = g_strdup_printf("refused by the rule %s", rule);

    aj_audit_record(pending->egress->audit,
                    &(AjEvent){ "http", subject,
                                answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY, pending->rule,
                                program, .answered_by = answer.by });
    if (!answer.allowed) {
        g_autofree char *advice =
            g_strdup_printf("to allow it, under [http]: %s = allow", pending->rule->subject);

        aj_refusals_add_refused(aj_summary_refusals(pending->egress->summary),
                                &(AjRefusal){ AJ_SECTION_HTTP, pending->rule->subject,
                                              AJ_VERDICT_ALLOW, .program = program },
                                pending->rule);
        aj_summary_add_refusal(pending->egress->summary, subject, program, advice);
    }
    pending->done(answer.allowed ? NULL : refusal, pending->id, pending->data);
}

void aj_http_rules_judge(const AjEgress *egress, const AjHttpRequest *request, AjHttpVerdict done,
                         gpointer data)
{
    const AjConnection *passage = request->passage;
    const AjRule *rule = aj_http_judge(egress->policy, request->method, passage->name,
                                       passage->dial.destination.port, request->path);

    if (rule == NULL) {
        done(NULL, request->id, data);
        return;
    }

    g_autofree char *whole = g_strconcat(request->method, " ", passage->name, request->path, NULL);
    Case *pending = g_new(Case, 1);
    *pending = (Case){
        .egress = egress,
        .rule = rule,
        .subject = aj_text_escape_short(whole, LONGEST_SUBJECT),
        .program = g_strdup(passage->dial.program),
        .id = request->id,
        .done = done,
        .data = data,
    };

    /* Two requests to one path may differ in their bodies, so a "once" is never shared. */
    g_autofree char *variant = g_strdup_printf("%u", request->id);
    AjQuery query = { AJ_SECTION_HTTP, rule->subject, pending->program, pending->subject, variant };
    if (rule->verdict == AJ_VERDICT_ASK)
        aj_questions_ask(egress->questions, &query, conclude, pending);
    else
        conclude((AjAnswer){ rule->verdict == AJ_VERDICT_ALLOW, NULL }, pending);
}
