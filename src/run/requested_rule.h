/* What a jail requests, turned into a rule that the user can be shown in full. */
#pragma once

#include "plan/run_context.h"
#include "protocol/grant_protocol.h"

typedef struct {
    AjRule *rule; /* a path in it is real, so no link decides what is granted */
    char *option; /* the rule as the user sees it */
    char *path;   /* NULL unless the rule is about a file */
    int file;     /* that file, held open so that no other can get its inode number */
    /* The jail must not learn this before the user has answered. */
    gboolean takes_host_value;
} AjRequestedRule;

/* Every text in `message` must end in NUL. */
AjRequestedRule *aj_requested_rule_new(const AjRunContext *run, const AjGrantMessage *message,
                                       GError **error);
void aj_requested_rule_free(AjRequestedRule *requested);

gboolean aj_requested_rule_is_in_force(const AjRequestedRule *requested, const AjPlan *plan);

/* Fails if the rule, in a plan that has it, gives more than was shown, such as another file.
 */
gboolean aj_requested_rule_check_plan(const AjRequestedRule *requested, const AjPlan *plan,
                                      GError **error);
