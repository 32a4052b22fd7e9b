"""The least that grpcio can do: one process that registers fixed lists and answers Allocate."""

import asyncio
import secrets
import sys
from pathlib import Path

import grpc

from chassis.files import connect_error
from chassis.kubelet.api import (
    API_VERSION,
    CHANNEL_OPTIONS,
    HEALTHY,
    KUBELET_SOCKET,
    SERVER_OPTIONS,
)
from protos import deviceplugin_pb2 as api
from protos import deviceplugin_pb2_grpc as stubs


class Service(stubs.DevicePluginServicer):
    def __init__(self):
        self.hung_up = asyncio.Event()

    async def GetDevicePluginOptions(self, request, context):
        return api.DevicePluginOptions()

    async def ListAndWatch(self, request, context):
        yield api.ListAndWatchResponse(devices=[api.Device(ID="only", health=HEALTHY)])
        try:
            await asyncio.Event().wait()
        finally:
            self.hung_up.set()

    async def Allocate(self, request, context):
        return api.AllocateResponse(container_responses=[api.ContainerAllocateResponse()])


async def register(directory, number, service):
    endpoint = f"bare-{secrets.token_hex(4)}.sock"
    server = grpc.aio.server(options=SERVER_OPTIONS)
    stubs.add_DevicePluginServicer_to_server(service, server)
    server.add_insecure_port(f"unix:{directory / endpoint}")
    await server.start()
    request = api.RegisterRequest(
        version=API_VERSION, endpoint=endpoint, resource_name=f"example.com/bare-{number}"
    )
    target = f"unix:{directory / KUBELET_SOCKET}"
    async with grpc.aio.insecure_channel(target, CHANNEL_OPTIONS) as channel:
        await stubs.RegistrationStub(channel).Register(request)
    return server


async def main(directory, count):
    grpc.aio.init_grpc_aio()  # As in devherd, so that the ratio shows devherd's own cost.
    while True:
        while connect_error(directory / KUBELET_SOCKET):
            await asyncio.sleep(0.001)
        service = Service()
        servers = await asyncio.gather(*(register(directory, n, service) for n in range(count)))
        await service.hung_up.wait()
        for server in servers:
            await server.stop(None)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
