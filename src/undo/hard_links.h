/* Makes files share their inode again just as they did in the target. */
#pragma once

#include "undo/rollback.h"

/* Call it once it is settled which files are left alone. */
void aj_roll_back_hard_links(AjRollback *rollback);
