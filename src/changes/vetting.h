/* Decides what kind each change is, and leaves out those that must never be applied. */
#pragma once

#include "changes/changes.h"

void aj_vet(AjChanges *changes);
