/* Whether a jail's objects are fit to enter the user's repository. */
#pragma once

#include <glib.h>

/* Answers a question of AJ_DIFF_NEWS_TYPE. NULL where libgit2 cannot begin. */
GVariant *aj_flaws_find(int users_objects, int jails_objects, GVariant *news);
