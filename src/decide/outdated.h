/* Withdraws a refusal from the summary once what was refused has been allowed. */
#pragma once

#include "decide/decide.h"

AjOutdated *aj_outdated_new(AjSummary *summary);
void aj_outdated_free(AjOutdated *outdated);

/* Follows the refusal that has this line in the summary. */
void aj_outdated_follow(AjOutdated *outdated, const AjAction *action, int line);

/* Call it when an action has been allowed. */
void aj_outdated_note_yes(AjOutdated *outdated, const AjAction *action, AjAnswer answer);

/* Call it when `policy`, which has the granted rule, has come into force. */
void aj_outdated_note_grant(AjOutdated *outdated, const AjRule *rule, const AjPolicy *policy);

/* Looks for answers that the jail has not used, such as one that another jail has remembered. */
void aj_outdated_check_answers(AjOutdated *outdated, AjQuestions *questions);
