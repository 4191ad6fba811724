/*
 * The ledger holds the base of each changed file: how the user's version stood when the jail first
 * changed it. Starting a review copies nothing, so bases are recorded when a run ends. What the
 * user did during the run is inferred from the files' times.
 */
#pragma once

#include "changes/changes.h"
#include "store/reviews.h"

typedef struct AjLedger AjLedger;

/* Borrows `review`. */
AjLedger *aj_ledger_load(const AjReview *review, GError **error);
void aj_ledger_free(AjLedger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjLedger, aj_ledger_free)

/* Takes `fd`, git's index as the run began, for its base: even `git status` replaces that file. */
void aj_ledger_add_index(AjLedger *ledger, int fd);

/* Makes the user's present file the new base, as after `apply` has replaced it. */
void aj_ledger_reset(AjLedger *ledger, const char *path);

/* Records the missing bases, marks conflicts, and clears `differs` if only the user has edited. */
void aj_ledger_compare(AjLedger *ledger, AjChanges *changes);

/* Saves the bases of those compared changes that are still in the overlay. */
gboolean aj_ledger_save(const AjLedger *ledger, GError **error);
