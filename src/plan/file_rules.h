/* Turns [filesystem] rules into grants, and decides between the grants for one path. */
#pragma once

#include "plan/file_map.h"

/* Adds a rule's candidates. With `must_exist`, it fails for an option that names nothing. */
gboolean aj_file_map_add_rule(AjFileMap *map, const AjPolicy *policy, const AjRule *rule,
                              gboolean must_exist, GError **error);

/* Checks the candidates, and picks the grant that takes effect at each path. */
gboolean aj_file_map_judge(AjFileMap *map, const AjPolicy *policy, const AjRepository *repository,
                           GError **error);
