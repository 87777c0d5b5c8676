"""Putting the service together, and running it."""

import gc
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI

from psitrial import __version__
from psitrial.errors import Unavailable
from psitrial.service.api import problems
from psitrial.service.api.guard import Guard, log
from psitrial.service.api.openapi import describe
from psitrial.service.api.routers import ROUTERS
from psitrial.service.jobs.runner import running_jobs
from psitrial.service.launch import prepare
from psitrial.service.notices.delivery import delivering
from psitrial.service.settings import Settings
from psitrial.service.storage.queues import MOST_WAITING
from psitrial.service.trials.stored.service import Service
from psitrial.service.trials.warm_up import warm_up
from psitrial.service.web import site
from psitrial.service.web.design import keeping


def create_app(service: Service, *, warm_pages: bool = True) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        prepare(service.database, service.settings)
        warm_up()
        keeping.mark_pending_edits(service)
        if warm_pages:
            site.warm_up()
        # Otherwise each full collection walks the compiler's objects, and stalls a request.
        gc.freeze()
        gc.set_threshold(20_000)
        # A request that waits for a trial holds a thread. Some must be left for the other trials.
        current_default_thread_limiter().total_tokens = 10 * MOST_WAITING
        with running_jobs(service.database, service.settings), delivering(service.database, service.settings):
            yield
        service.database.close()

    app = FastAPI(
        title="psitrial",
        version=__version__,
        description="Adaptive clinical trials with several endpoints, from allocation to a certificate.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # Its traces hold the query and its logs hold exceptions' messages, which can hold an outcome.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = service
    app.add_middleware(Guard, site.refusal)
    # Its lines hold the query, which can hold a reason. The guard logs each request instead.
    logging.getLogger("uvicorn.access").disabled = True
    problems.install(app)
    for router in ROUTERS:
        app.include_router(router)
    site.mount(app)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app


def worker_app() -> FastAPI:
    """What each worker process runs."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    return create_app(Service(Settings()))


@contextmanager
def running(service: Service, port: int = 0, *, warm_pages: bool = True) -> Iterator[str]:
    """Serve on the loopback address from a thread, and give the URL."""
    server = uvicorn.Server(
        uvicorn.Config(create_app(service, warm_pages=warm_pages), log_config=None, access_log=False)
    )
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise Unavailable("the service did not start")
                time.sleep(0.01)
            yield url
        finally:
            server.should_exit = True
            thread.join()
