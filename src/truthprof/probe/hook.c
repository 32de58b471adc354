// Runs inside the allocators, where Python cannot. It counts down to each sample, remembers the sampled addresses and
// tells the recorder. heap.py loads it and puts it in place; record/desk.py is the other side of the desk.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define RARE static __attribute__((noinline, cold))
#define likely(condition) __builtin_expect(condition, 1)
#define load(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define store(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

// These have been the same in every CPython.
void *PyGILState_GetThisThreadState(void), *PyDict_GetItemString(void *, const char *);
long PyLong_AsLong(void *);
int PyUnicode_CompareWithASCIIString(void *, const char *);

// LARGE is the model's LARGE_BLOCK.
enum { RING = 4096, WAITERS = 64, LARGE = 1 << 17, BUCKET_BITS = 17, BLOCKS = 1 << 18, LONGEST_GAP = 1 << 18 };
enum { SPIN = 250000, NAPS = 40, NAP = 50000000 };
enum kind { PYTHON, NATIVE, MAPPED, REMAPPED, FREED, UNMAPPED, COLLECTING, COLLECTED, LINKED, LOOK, LEAVING };

// Memory that is shared with the recorder. The counts of messages are futexes.
struct desk {
    uint32_t waiting[WAITERS], posted, answered, closed, recorder, cpu, unused;
    uint64_t mean, waited;
    struct message { uint32_t kind, thread; uint64_t time, address, size, mean, state; } ring[RING];
};

// A forked child finds all of this zeroed, whatever its parent's other threads were doing.
static struct {
    struct desk *desk;
    pthread_mutex_t lock;
    pid_t pid;
    bool any_mapped, unseen_objects;
    uint32_t used, spare, buckets[1 << BUCKET_BITS];
    struct block { void *address; uint32_t next; bool large; } blocks[BLOCKS];
} __attribute__((aligned(1 << 16))) process;

static __thread __attribute__((tls_model("initial-exec"))) struct {
    int64_t left;
    // Within an allocator, so that the one below it is not counted too.
    bool inside;
    // Whether `left` ends in a sample, or only in a fresh look at the mean that it was drawn with.
    bool due;
    uint64_t mean, random;
} thread;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void await_answer(struct desk *desk, uint32_t posted, uint32_t id) {
    uint64_t began = now();
    desk->waiting[id % WAITERS] = id, desk->cpu = sched_getcpu();
    syscall(SYS_futex, &desk->posted, FUTEX_WAKE, 1);
    // Naps are counted, not time, which also passes while both sides are stopped.
    uint32_t naps = 0, answered;
    while ((int32_t)((answered = load(desk->answered)) - posted) < 0 && !load(desk->closed)) {
        // A thread that sleeps may have to queue for its CPU afterwards, and the answer usually comes sooner.
        if (now() - began < SPIN) continue;
        bool failed = syscall(SYS_futex, &desk->answered, FUTEX_WAIT, answered, &(struct timespec){0, NAP});
        // A timer's signals may cut every nap short, so those count too once they have gone on for as long.
        if (!failed || errno == EAGAIN || (errno == EINTR && now() - began < (naps + 1ull) * NAP)) continue;
        if (++naps == NAPS || (desk->recorder && kill(desk->recorder, 0) && errno == ESRCH)) store(desk->closed, true);
    }
    desk->waiting[id % WAITERS] = 0;
    __atomic_fetch_add(&desk->waited, now() - began, __ATOMIC_RELAXED);
}

static struct desk *open_desk(void) {
    struct desk *desk = load(process.desk);
    return desk && !load(desk->closed) ? desk : NULL;
}

RARE void post(enum kind kind, const void *address, size_t size, bool wait) {
    struct desk *desk = open_desk();
    if (!desk) return;
    int error = errno;
    uint32_t id = wait ? syscall(SYS_gettid) : 0;
    uintptr_t state = kind <= REMAPPED ? (uintptr_t)PyGILState_GetThisThreadState() : 0;
    pthread_mutex_lock(&process.lock);
    if (desk->posted - load(desk->answered) >= RING) await_answer(desk, desk->posted, syscall(SYS_gettid));
    uint32_t posted = desk->posted + 1;
    if (!desk->closed) {
        struct message message = {kind, id, now(), (uintptr_t)address, size, thread.mean, state};
        desk->ring[desk->posted % RING] = message;
        store(desk->posted, posted);
    }
    pthread_mutex_unlock(&process.lock);
    if (wait) await_answer(desk, posted, id);
    errno = error;
}

// Gaps are exponential, and so have no memory: one may be cut short and drawn again without bias.
RARE bool is_due(void) {
    struct desk *desk = open_desk();
    while (thread.left < 0) {
        if (thread.due) return true;
        if (!thread.random) thread.random = now() ^ (uintptr_t)&thread << 16;
        uint64_t bits = thread.random += 0x9E3779B97F4A7C15;  // SplitMix64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9, bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
        thread.mean = desk ? desk->mean : 0;
        double gap = thread.mean ? -log(((bits >> 11) + 1) * 0x1p-53) * thread.mean : INFINITY;
        int64_t longest = LONGEST_GAP - thread.left;
        thread.due = gap < longest;
        thread.left += thread.due ? (int64_t)gap : longest;
    }
    return false;
}

// The size may be absurd, in a call that is bound to fail.
static inline bool count(size_t size) {
    return !likely(thread.inside || size >> 62 || (thread.left -= size) >= 0) && is_due();
}

static inline uint32_t *bucket_of(const void *address) {
    return &process.buckets[(uintptr_t)address * 0x9E3779B97F4A7C15 >> (64 - BUCKET_BITS)];
}

RARE void *sample(enum kind kind, void *address, size_t size) {
    thread.left = 0, thread.due = false;
    if (!open_desk() || !address || address == MAP_FAILED) return address;
    bool noted = kind >= MAPPED;
    pthread_mutex_lock(&process.lock);
    process.any_mapped |= noted, process.unseen_objects |= kind == PYTHON;
    if (!noted && (noted = process.spare || process.used < BLOCKS - 1)) {
        uint32_t place = process.spare ? process.spare : ++process.used, *bucket = bucket_of(address);
        process.spare = process.spare ? process.blocks[place].next : 0;
        process.blocks[place] = (struct block){address, *bucket, size >= LARGE};
        store(*bucket, place);
    }
    pthread_mutex_unlock(&process.lock);
    if (noted) post(kind, address, size, true);
    return address;
}

RARE void look_up_and_forget(void *address) {
    pthread_mutex_lock(&process.lock);
    uint32_t *link = bucket_of(address), place;
    while ((place = *link) && process.blocks[place].address != address) link = &process.blocks[place].next;
    struct block block = process.blocks[place];
    if (place) store(*link, block.next), process.blocks[place].next = process.spare, process.spare = place;
    pthread_mutex_unlock(&process.lock);
    // The recorder asks the kernel how much of a large block was ever touched.
    if (place) post(FREED, address, 0, block.large);
}

// Before the block is freed, or another thread could have it sampled again first.
static inline void forget(void *address) {
    if (!likely(!__atomic_load_n(bucket_of(address), __ATOMIC_RELAXED))) look_up_and_forget(address);
}

#define COUNTED(kind, size, call) ({ \
    bool sampled = count(size), was_inside = thread.inside; \
    thread.inside = true; \
    void *block = call; \
    thread.inside = was_inside; \
    sampled ? sample(kind, block, size) : block; })

// Python's allocators.

// What pymalloc serves by itself; 0 for any other allocator. A sampled block is made larger than that, so that it comes
// from malloc and goes back through free. The frees of all other objects then need no hook.
EXPORT size_t small_size;
#define ROOM(size) (sampled && (size) <= small_size ? small_size + 1 : (size))

EXPORT struct allocator {
    void *context, *(*malloc)(void *, size_t), *(*calloc)(void *, size_t, size_t), *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} allocators[3];

static inline bool passes_unseen(size_t size) {
    if (!likely(size - 1 < small_size && thread.left >= (int64_t)size)) return false;
    thread.left -= size;
    return true;
}

#define DOMAIN(n, kind) \
    static __attribute__((noinline)) void *counted_malloc_##n(void *context, size_t size) { \
        return COUNTED(kind, size, allocators[n].malloc(context, ROOM(size))); } \
    static __attribute__((noinline)) void *counted_calloc_##n(void *context, size_t items, size_t each) { \
        return COUNTED(kind, items * each, allocators[n].calloc(context, 1, ROOM(items * each))); } \
    static __attribute__((noinline)) void *counted_realloc_##n(void *context, void *old, size_t size) { \
        if (!small_size) forget(old); \
        return COUNTED(kind, size, allocators[n].realloc(context, old, ROOM(size))); } \
    static void *malloc_##n(void *context, size_t size) { \
        return passes_unseen(size) ? allocators[n].malloc(context, size) : counted_malloc_##n(context, size); } \
    static void *calloc_##n(void *context, size_t items, size_t each) { \
        return (passes_unseen(items * each) ? allocators[n].calloc : counted_calloc_##n)(context, items, each); } \
    static void *realloc_##n(void *context, void *old, size_t size) { \
        return (!old && passes_unseen(size) ? allocators[n].realloc : counted_realloc_##n)(context, old, size); } \
    static void free_##n(void *context, void *old) { forget(old), allocators[n].free(context, old); }
DOMAIN(0, NATIVE) DOMAIN(1, PYTHON) DOMAIN(2, PYTHON)
#define WRAPPERS(n) {NULL, malloc_##n, calloc_##n, realloc_##n, free_##n}
EXPORT const struct allocator allocator_hooks[] = {WRAPPERS(0), WRAPPERS(1), WRAPPERS(2)};

// The objects in pymalloc's arenas are counted, so the arenas are not.
EXPORT struct { void *context, *(*allocate)(void *, size_t), *free; } arenas;
EXPORT void *allocate_arena(void *context, size_t size) { return COUNTED(NATIVE, 0, arenas.allocate(context, size)); }

// A tuple, list or dict that dies is kept for the next, which would then be charged to whoever made the first. Only
// objects of the exact type are kept, so each is given a twin of its type as it dies.
EXPORT size_t type_offset;
EXPORT __attribute__((aligned(16))) char twins[3][1024];
EXPORT struct { void *type, *twin, (*deallocate)(void *); } containers[3];
#define CONTAINER(n) EXPORT void deallocate_##n(char *object) { \
    void **type = (void **)(object + type_offset); \
    if (likely(*type == containers[n].type)) *type = containers[n].twin; \
    containers[n].deallocate(object); }
CONTAINER(0) CONTAINER(1) CONTAINER(2)

// For gc.callbacks. In Python, it would swallow the KeyboardInterrupt of a Ctrl-C that came during a collection.
EXPORT void on_collection(void *phase, void *info) {
    void *generation = PyDict_GetItemString(info, "generation");
    if (!generation || PyUnicode_CompareWithASCIIString(phase, "start")) return post(COLLECTED, NULL, 0, false);
    bool wait = __atomic_exchange_n(&process.unseen_objects, false, __ATOMIC_RELAXED);
    post(COLLECTING, NULL, PyLong_AsLong(generation), wait);
}

// Joining and leaving.

EXPORT struct desk *desk_address;

EXPORT bool join(void) {
    pthread_mutex_lock(&process.lock);
    if (process.used) memset(process.buckets, 0, sizeof process.buckets);
    process.used = process.spare = 0, process.pid = getpid();
    thread.left = thread.random = thread.due = 0;
    bool safe = !madvise(&process, sizeof process, MADV_WIPEONFORK);
    store(process.desk, safe ? desk_address : NULL);
    pthread_mutex_unlock(&process.lock);
    return safe;
}

EXPORT bool is_served(void) { return open_desk(); }

EXPORT void look(void) { post(LOOK, NULL, 0, true); }

EXPORT void leave(void) {
    if (process.pid != getpid()) return;  // A child of vfork shares our memory.
    post(LEAVING, NULL, 0, true);
    store(process.desk, NULL);
}

// The C library. No address of its functions may be taken here: it could lead back to these, by the program's PLT.

static void *hook_malloc(size_t size) { return COUNTED(NATIVE, size, malloc(size)); }
static void *hook_calloc(size_t items, size_t each) { return COUNTED(NATIVE, items * each, calloc(items, each)); }
static void *hook_realloc(void *old, size_t size) { return forget(old), COUNTED(NATIVE, size, realloc(old, size)); }
static void *hook_memalign(size_t unit, size_t size) { return COUNTED(NATIVE, size, memalign(unit, size)); }
static void *hook_aligned_alloc(size_t unit, size_t size) { return COUNTED(NATIVE, size, aligned_alloc(unit, size)); }
static void hook_free(void *old) { forget(old), free(old); }
static void hook__exit(int status) { leave(), _exit(status); }

static int hook_posix_memalign(void **result, size_t unit, size_t size) {
    int failure;
    COUNTED(NATIVE, size, (failure = posix_memalign(result, unit, size)) ? NULL : *result);
    return failure;
}

static void forget_range(void *address, size_t size) {
    if (load(process.any_mapped)) post(UNMAPPED, address, size, size >= LARGE);
}

static void *hook_mmap(void *address, size_t size, int rights, int flags, int file, off_t offset) {
    if (flags & MAP_FIXED) forget_range(address, size);
    size_t memory = flags & MAP_ANONYMOUS && rights & PROT_WRITE ? size : 0;
    return COUNTED(MAPPED, memory, mmap(address, size, rights, flags, file, offset));
}

static int hook_munmap(void *address, size_t size) { return forget_range(address, size), munmap(address, size); }

static void *hook_mremap(void *old, size_t old_size, size_t size, int flags, void *address) {
    forget_range(old, old_size);
    return COUNTED(REMAPPED, size, mremap(old, old_size, size, flags, address));
}

static void *hook_dlsym(void *library, const char *name);

// The recorder fills `real` in, and points each library's references to it at the hook.
#define HOOK(name) {#name, hook_##name, NULL}
EXPORT struct hook { char name[16]; void *hook, *real; } hooks[] = {
    HOOK(malloc), HOOK(calloc), HOOK(realloc), HOOK(memalign), HOOK(aligned_alloc), HOOK(posix_memalign), HOOK(free),
    HOOK(mmap), HOOK(munmap), HOOK(mremap), HOOK(_exit), HOOK(dlsym), {"", NULL, NULL},
};

// A library that has just been loaded is of no use until something is looked up in it.
static void *hook_dlsym(void *library, const char *name) {
    if (library != RTLD_NEXT) {
        post(LINKED, NULL, 0, true);
        for (struct hook *each = hooks; each->hook; each++)
            if (!strcmp(name, each->name) && dlsym(library, name) == each->real) return each->hook;
    }
    return dlsym(library, name);  // As a jump, since dlsym asks who called it.
}
