/* The steps of planning a jail's files, which a start and a later change share. */
#pragma once

#include "plan/plan.h"

/* For a start: fills in the file map, the command, the layout and what depends on them. */
gboolean aj_files_plan(AjPlan *plan, const AjPlanRequest *request, GError **error);

/* For a later plan: lets the jail read the program that it runs, unless a rule says otherwise. */
void aj_files_offer_program(AjPlan *plan);

/* Once the rules are judged: adds what git needs and hides, and makes the layout. */
gboolean aj_files_complete(AjPlan *plan, const AjLayout *previous, GError **error);

/* Warns of each server that works where the jail can write, and whose pid the jail cannot see. */
void aj_files_warn_of_servers(AjPlan *plan);
