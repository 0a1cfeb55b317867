/* Preloaded into a sidecar under test. It stands in for the resolver, and on request for an older
 * kernel (STAND_IN_LANDLOCK) and for a container that forbids namespaces (STAND_IN_NO_NAMESPACES). */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

/* Names that end in .test are 127.0.0.1, and there are no others. */
int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
  __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
  const char *ending = name ? strrchr(name, '.') : NULL;
  if (!ending || (strcmp(ending, ".test") && strcmp(name, "127.0.0.1"))) return EAI_NONAME;
  return real("127.0.0.1", port, hints, found);
}

long syscall(long number, ...) {
  static long (*real)(long, ...);
  if (!real) real = dlsym(RTLD_NEXT, "syscall");
  long a[6];
  va_list given;
  va_start(given, number);
  for (int i = 0; i < 6; i++) a[i] = va_arg(given, long);
  va_end(given);
  long result = real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  if (number != SYS_landlock_create_ruleset || a[0] || (int)a[2] != 1) return result;
  const char *version = getenv("STAND_IN_LANDLOCK");
  if (!version || atoi(version) > result) return result;
  errno = ENOSYS;
  return atoi(version) ? atoi(version) : -1;
}

int unshare(int flags) {
  if (!getenv("STAND_IN_NO_NAMESPACES")) return syscall(SYS_unshare, flags);
  errno = EPERM;
  return -1;
}
