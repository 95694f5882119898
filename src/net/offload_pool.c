#include "net/offload_pool.h"

#include "base/alloc.h"
#include "net/process.h"

#include <stdlib.h>

struct offload_pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *first;
    struct job **end;
    size_t unfinished;
    bool stopping;
    pthread_t *threads;
    size_t thread_count;
    size_t max_threads;
};

struct receipt {
    struct letter letter;
    struct job *job;
};

static void deliver_receipt(struct letter *letter)
{
    struct receipt *receipt = CONTAINER_OF(letter, struct receipt, letter);
    struct job *job = receipt->job;
    struct offload_client *client = job->submitter;
    free(receipt);
    client->unfinished--;
    job->done(job);
}

static void hand_back(struct job *job)
{
    struct offload_client *client = job->submitter;
    struct receipt *receipt = alloc_zeroed(1, sizeof *receipt);
    *receipt = (struct receipt){.letter.deliver = deliver_receipt, .job = job};
    mailbox_post(client->mailbox, &receipt->letter);
}

static void *run_jobs(void *context)
{
    struct offload_pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (pool->first || !pool->stopping) {
        struct job *job = pool->first;
        if (!job) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        pool->first = job->next;
        if (!pool->first)
            pool->end = &pool->first;
        pthread_mutex_unlock(&pool->lock);
        job->work(job);
        hand_back(job);
        pthread_mutex_lock(&pool->lock);
        pool->unfinished--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void expect(struct offload *offload, struct job *job)
{
    struct offload_client *client = CONTAINER_OF(offload, struct offload_client, offload);
    client->unfinished++;
    job->submitter = client;
}

static void submit(struct offload *offload, struct job *job)
{
    struct offload_pool *pool = CONTAINER_OF(offload, struct offload_client, offload)->pool;
    expect(offload, job);
    job->next = NULL;

    pthread_mutex_lock(&pool->lock);
    *pool->end = job;
    pool->end = &job->next;
    pool->unfinished++;
    if (pool->unfinished > pool->thread_count && pool->thread_count < pool->max_threads)
        pool->threads[pool->thread_count++] = process_start_thread("offload", run_jobs, pool);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

struct offload_pool *offload_pool_new(size_t max_threads)
{
    struct offload_pool *pool = alloc_zeroed(1, sizeof *pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    pool->end = &pool->first;
    pool->threads = alloc_zeroed(max_threads, sizeof *pool->threads);
    pool->max_threads = max_threads;
    return pool;
}

void offload_pool_free(struct offload_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads);
    free(pool);
}

struct offload_client offload_client(struct offload_pool *pool, struct mailbox *mailbox)
{
    return (struct offload_client){
        .offload = {submit, expect, hand_back}, .pool = pool, .mailbox = mailbox};
}
