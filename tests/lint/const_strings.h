/*
 * From glibc 2.43, these functions return a pointer to const when they are given one. The sanitized
 * build includes this file first, so that older systems get the same warnings.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#define AJ_KEEP_CONST(type, pointer, call)                                                         \
    _Generic(1 ? (pointer) : (void *)1, const void * : (const type *)(call), default : (call))

#ifndef strchr
#define bsearch(key, base, ...) AJ_KEEP_CONST(void, base, bsearch(key, base, __VA_ARGS__))
#define memchr(bytes, ...) AJ_KEEP_CONST(void, bytes, memchr(bytes, __VA_ARGS__))
#define strchr(text, ...) AJ_KEEP_CONST(char, text, strchr(text, __VA_ARGS__))
#define strpbrk(text, ...) AJ_KEEP_CONST(char, text, strpbrk(text, __VA_ARGS__))
#define strrchr(text, ...) AJ_KEEP_CONST(char, text, strrchr(text, __VA_ARGS__))
#define strstr(text, ...) AJ_KEEP_CONST(char, text, strstr(text, __VA_ARGS__))
#endif
