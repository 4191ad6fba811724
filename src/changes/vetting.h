/* Decides what each change is, and whether it may ever be applied. */
#pragma once

#include "changes/changes.h"

void aj_vet(AjChanges *changes);
