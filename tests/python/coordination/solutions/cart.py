SHIPPING = 500


def total(items, percent_off=0, free_shipping_from=None):
    if not 0 <= percent_off <= 100:
        raise ValueError(percent_off)
    if not items:
        return 0
    goods = sum(price * quantity for price, quantity in items)
    goods -= goods * percent_off // 100
    is_free = free_shipping_from is not None and goods >= free_shipping_from
    return goods + (0 if is_free else SHIPPING)
