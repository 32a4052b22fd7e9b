import asyncio

from chassis.process.watching import DirectoryWatcher
from chassis.settings import RuntimeDirectory


def test_what_came_while_the_watcher_was_deaf_is_told_once_it_is_awaited(folder):
    async def main():
        told = asyncio.Queue()
        watcher = DirectoryWatcher(RuntimeDirectory(folder), told.put_nowait, deaf_after_noise=3600)
        watcher.watch({folder: "awaited".__eq__})
        running = asyncio.create_task(watcher.run())
        (folder / "noise").touch()
        watcher.catch_up()
        (folder / "awaited").touch()
        for _ in range(3):  # A watcher that listens needs one turn of the loop.
            await asyncio.sleep(0)
        assert told.empty()
        with watcher.alert():
            assert await asyncio.wait_for(told.get(), 30) == {"awaited"}
        running.cancel()

    asyncio.run(main())
