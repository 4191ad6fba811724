#pragma once

#include "common/address.h"

/* Whether one of this machine's interfaces has it now. TRUE, the guarded answer, if unknown. */
gboolean aj_interfaces_have(const AjAddress *address);
