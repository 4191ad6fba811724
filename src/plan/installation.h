/* Tells an installation of software from a directory of the user's own files, and offers it. */
#pragma once

#include "plan/plan.h"

typedef enum {
    AJ_INSTALLATION_NONE,
    AJ_INSTALLATION_PLAIN,   /* the user may keep scripts of their own beside its programs */
    AJ_INSTALLATION_MANAGED, /* a tool made all of it: a release, an environment or a manager */
} AjInstallation;

/* Returns the real path of what may be the installation of a real directory of programs. */
char *aj_installation_prefix(const char *directory);

AjInstallation aj_installation_classify(const AjPlan *plan, const char *prefix);

/*
 * If a real path is an installation, lets the jail read the parts that its programs need, with
 * placeholders for the secrets. `reason` must be a constant.
 */
void aj_installation_offer(AjPlan *plan, const char *prefix, const char *reason);

/*
 * If a tool made a directory on PATH, offers all of it with its installation, and returns TRUE.
 */
gboolean aj_installation_offer_directory(AjPlan *plan, const char *named, const AjResolved *place,
                                         const char *reason);

/* Offers the outermost node_modules above a real path, since dependencies lie side by side. */
void aj_installation_offer_packages(AjPlan *plan, const char *file, const char *reason);

/* A program such as rustup keeps releases in $NAME_HOME, ~/.NAME or the like. Offers those. */
void aj_installation_offer_releases(AjPlan *plan, const char *name, const char *reason);
