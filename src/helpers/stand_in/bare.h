/* What a program needs to run with no C library, whose start-up would slow every exec. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* The entry point passes the kernel's stack: argc, argv, the environment, the auxiliary vector. */
_Noreturn void aj_stand_in_main(long *stack);

/* bare_call() returns a negative errno on failure. */
#if defined(__x86_64__)
__asm__(".pushsection .text\n"
        ".globl _start\n"
        "_start: endbr64\n"
        "xor %ebp, %ebp\n"
        "mov %rsp, %rdi\n"
        "call aj_stand_in_main\n"
        ".popsection");

static inline long bare_call(long number, long a, long b, long c, long d, long e)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
}
#else
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl _start\n"
        "_start: hint 34\n" /* bti c */
        "mov x29, 0\n"
        "mov x0, sp\n"
        "bl aj_stand_in_main\n"
        ".popsection");

static inline long bare_call(long number, long a, long b, long c, long d, long e)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;

    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
}
#endif

/* CALL(close, fd) makes that system call. Arguments that are left out are 0. */
#define CALL(name, ...) CALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0)
#define CALL_PADDED(number, a, b, c, d, e, ...)                                                    \
    bare_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

/* Returns the address after the string's NUL. */
static inline const char *after(const char *text)
{
    while (*text++ != '\0')
        continue;
    return text;
}

/* Returns the rest of `text`, or NULL if it does not start with `prefix`. */
static inline const char *skip(const char *text, const char *prefix)
{
    while (*prefix != '\0')
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static inline bool equal(const char *a, const char *b)
{
    const char *rest = skip(a, b);

    return rest != NULL && *rest == '\0';
}

/* Returns the address of the NUL that it wrote. */
static inline char *append(char *end, const char *text)
{
    while ((*end = *text++) != '\0')
        end++;
    return end;
}

static inline const char *base_name(const char *path)
{
    const char *name = path;

    for (; *path != '\0'; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}
