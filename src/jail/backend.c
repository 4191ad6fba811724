#include "jail/backend.h"

#include "jail/probe.h"

const AjBackend *aj_backend_choose(const AjPolicy *policy)
{
    gint64 namespaces = aj_policy_number(policy, AJ_SETTING_NAMESPACES);

    if (namespaces == AJ_NAMESPACES_OFF ||
        (namespaces == AJ_NAMESPACES_OPTIONAL && !aj_probe_has_namespaces()))
        return &aj_backend_landlock_only;
    return &aj_backend_namespaces;
}
