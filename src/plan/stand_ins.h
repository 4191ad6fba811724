/* Chooses the programs that stand-ins cover, for [commands] and checkpoints-before. */
#pragma once

#include "plan/plan.h"

/* Needs the plan's layout and masks. Fills in what aj_machine_probe() starts from. */
void aj_stand_ins_choose(AjPlan *plan);

/* A running jail gets no more stand-ins. Fails if a new rule that can refuse would need one. */
gboolean aj_stand_ins_check_change(const AjPlan *plan, const AjPlan *old, GError **error);

/* Likewise, while a grant of files is planned. Fails if it shows a program that would need one. */
gboolean aj_stand_ins_check_granted_files(const AjPlan *plan, GError **error);
