/* Brings in the one conversation that the command is to resume, and says how to resume the jail's.
 */
#pragma once

#include "run/run.h"

/* Call it once the walls stand, and before the command starts. It may change the command. */
gboolean aj_conversations_bring_in(AjRun *run, GError **error);

/* Adds the command that resumes this run's conversation to the summary. */
void aj_conversations_finish(const AjRun *run);
