#pragma once

#include "common/address.h"

/* Whether an interface of this machine has the address. TRUE, the safe answer, if unknown. */
gboolean aj_interfaces_have(const AjAddress *address);
