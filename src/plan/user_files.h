/* The small files outside the system's directories that ordinary programs read. */
#pragma once

#include "plan/plan.h"

/* Offers those under user-files, the targets of the links in link-directories, and TERM's entry. */
void aj_user_files_offer(AjPlan *plan);
