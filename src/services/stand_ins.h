/* Answers the jail's stand-ins, as the service aj_commands_service. */
#pragma once

#include "services/command_rules.h"

typedef struct AjStandIns AjStandIns;

AjStandIns *aj_stand_ins_new(AjDecider *decider, AjCommandRules *rules);

/* These two take a descriptor from the jail's first process. `number` is the plan's. */
void aj_stand_ins_take_program(AjStandIns *stand_ins, guint number, int fd);
gboolean aj_stand_ins_take_directory(AjStandIns *stand_ins, int fd, GError **error);

/* Applies the present rules to the commands that start without a request. */
gboolean aj_stand_ins_follow(AjStandIns *stand_ins, GError **error);

/* Warns of each program that lost its stand-in, because the host replaced it. */
void aj_stand_ins_free(AjStandIns *stand_ins);
