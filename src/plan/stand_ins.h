/* Chooses the programs that stand-ins cover, for [commands] and checkpoints-before. */
#pragma once

#include "plan/plan.h"

/* Needs the plan's layout and masks. Fills in what aj_machine_probe() starts from. */
void aj_stand_ins_choose(AjPlan *plan);
