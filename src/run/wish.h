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
} AjWish;

/* Every text in `message` must end in NUL. */
AjWish *aj_wish_new(const AjRunContext *run, const AjGrantMessage *message, GError **error);
void aj_wish_free(AjWish *wish);

gboolean aj_wish_is_in_force(const AjWish *wish, const AjPlan *plan);

/* Fails if the wish's rule, in a plan that has it, gives more than was shown, such as another file.
 */
gboolean aj_wish_check_plan(const AjWish *wish, const AjPlan *plan, GError **error);
